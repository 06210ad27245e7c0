"""The time that all of a request's model calls share."""

import math
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TypeVar

from vald_agent.errors import ModelError
from vald_agent.waiting import is_done_within, result_of

T = TypeVar("T")

_loaded_at = -math.inf


@dataclass(frozen=True)
class Deadline:
    seconds: float
    started: float = field(default_factory=time.monotonic)

    def left(self) -> float:
        """In seconds, and never more than a lock can wait."""
        spent = max(0.0, time.monotonic() - max(self.started, _loaded_at))
        return min(max(0.0, self.seconds - spent), threading.TIMEOUT_MAX / 2)

    def missed(self, model: str) -> ModelError:
        return ModelError(f"{model} did not answer within the deadline of {self.seconds:g} s.", 408)

    def check(self, model: str) -> None:
        if not self.left():
            raise self.missed(model)

    def wait_for(self, running: Future[T], model: str) -> T:
        try:
            while not is_done_within(running, self.left()):
                self.check(model)
            return result_of(running)
        finally:
            running.cancel()

    @contextmanager
    def in_force(self) -> Iterator[None]:
        token = current_deadline.set(self)
        try:
            yield
        finally:
            current_deadline.reset(token)


_NEVER = Deadline(math.inf)
current_deadline: ContextVar[Deadline] = ContextVar("deadline", default=_NEVER)


@contextmanager
def loading_a_model() -> Iterator[None]:
    """Deadlines start again afterwards, or a first download would fail the request it serves."""
    global _loaded_at
    nested, _loaded_at = _loaded_at == math.inf, math.inf
    try:
        yield
    finally:
        if not nested:
            _loaded_at = time.monotonic()
