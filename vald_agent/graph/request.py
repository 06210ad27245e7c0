"""What a run works on. It stays out of sight of the state, so no picture is ever written there."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from vald_agent.graph.given import Given
from vald_agent.images.picture import Picture
from vald_agent.models.protocols import Reply
from vald_agent.result import Action, PictureCheck, Record

Shown = Sequence[Picture | None]
"""What the model sees in place of each of a request's pictures. None leaves it out."""

Respond = Callable[[Sequence[Shown], bool], list[Reply]]
"""Answers the prompt or the conversation once for each set of pictures.

The second argument says that the one reply goes to the caller as it is, and so may be streamed.
"""


class Pin(Record):
    """What is known of a picture, and all that it takes to make its copy again."""

    check: PictureCheck
    detector: str
    seed: int | None = None
    view: int | None = None
    """The view that stands in for it, once that is settled."""
    disputed: bool = False
    """Its views were asked, and supported no answer."""

    def with_check(self, **fields: Any) -> "Pin":
        return self.replace(check=self.check.replace(**fields))

    @property
    def awaits_vote(self) -> bool:
        return self.check.action == "repair" and self.view is None


class Memory(Protocol):
    """What a conversation knows of its pictures."""

    def recall(self, sha256: str) -> Pin | None: ...

    def remember(self, pin: Pin) -> None: ...


class Flagged(NamedTuple):
    """What an `on_flagged` callback is told."""

    name: str
    check: PictureCheck
    prompt: str
    context: Any
    """The runtime context of the agent or graph that made the request, if any."""


Policy = Callable[[Flagged], Action]


@dataclass(frozen=True)
class Request:
    pictures: Sequence[Given]
    prompt: str
    respond: Respond
    memory: Memory | None = None
    """Only a conversation has one."""
    may_vote: bool = True
    """False where asking twice would make the provider act twice."""
    schemas: Callable[[], Sequence[Any]] = tuple
    """Gives the tools and the response format, which only a vote needs."""
    on_progress: Callable[[dict[str, Any]], None] | None = None
    on_check: Callable[[Picture, PictureCheck], None] | None = None
    host_context: Any = None
    started: float = field(default_factory=time.monotonic)
