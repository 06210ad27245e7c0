"""Sharing one local model among concurrent requests."""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from vald_agent.deadline import current_deadline
from vald_agent.models.protocols import Conversation, OnText, Reply, pictures_in

if TYPE_CHECKING:
    from vald_agent.models.local_vlm import LocalVlm

_BATCH = 8
# A repair yields to clean requests that arrive within this many seconds, so it is never starved.
_REPAIR_DELAY = 10


@dataclass(eq=False)
class _Job:
    conversation: Conversation
    on_text: OnText | None
    options: dict[str, Any]
    due: float
    repair: bool
    reply: Future[Reply] = field(default_factory=Future)

    def shares_a_batch_with(self, other: "_Job") -> bool:
        alike = (self.options, self.repair) == (other.options, other.repair)
        return self is other or (alike and not self.on_text and not other.on_text)


class Scheduler:
    """Works in small steps, most urgent first: one picture's encoding, or one batch's decoding.

    Only decoding is batched. It is bound by memory traffic, where encoding already fills the cores.
    """

    def __init__(self, vlm: "LocalVlm") -> None:
        self.name, self.encode, self._vlm = vlm.name, vlm.encode, vlm
        self._jobs: list[_Job] = []
        self._lock = threading.Lock()
        # Python waits for a pool as it exits. A daemon thread caught in torch would abort it.
        self._worker = ThreadPoolExecutor(1, "vald-model")

    def generate(
        self, conversations: Sequence[Conversation], on_text: OnText | None = None, **options: Any
    ) -> list[Reply]:
        repair = len(conversations) > 1
        due, deadline = time.monotonic() + repair * _REPAIR_DELAY, current_deadline.get()
        deadline.check(self.name)
        jobs = [_Job(each, on_text, options, due, repair) for each in conversations]
        with self._lock:
            self._jobs += jobs
        self._worker.submit(self._work)
        try:
            return [deadline.wait_for(job.reply, self.name) for job in jobs]
        finally:
            for job in jobs:
                job.reply.cancel()

    def _work(self) -> None:
        while batch := self._next_batch():
            self._step(batch)

    def _next_batch(self) -> list[_Job]:
        with self._lock:
            self._jobs = sorted((j for j in self._jobs if not j.reply.done()), key=lambda j: j.due)
            return [job for job in self._jobs if self._jobs[0].shares_a_batch_with(job)][:_BATCH]

    def _step(self, batch: list[_Job]) -> None:
        for job in batch:
            for picture in pictures_in(job.conversation):
                if not self._vlm.has_encoded(picture):
                    try:
                        self._vlm.encode(picture)
                    except Exception as error:
                        _settle(job, error)
                    return
        self._decode(batch)

    def _decode(self, batch: list[_Job]) -> None:
        try:
            replies = self._vlm.generate(
                [job.conversation for job in batch],
                batch[0].on_text,
                abandoned=lambda: all(job.reply.done() for job in batch),
                **batch[0].options,
            )
        except Exception as error:
            if len(batch) == 1:
                return _settle(batch[0], error)
            for job in batch:  # One client's bad request must not fail the others.
                self._decode([job])
        else:
            for job, reply in zip(batch, replies, strict=True):
                _settle(job, reply)


def _settle(job: _Job, outcome: Reply | Exception) -> None:
    with suppress(InvalidStateError):  # Its client has left.
        if isinstance(outcome, Exception):
            job.reply.set_exception(outcome)
        else:
            job.reply.set_result(outcome)
