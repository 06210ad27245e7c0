"""What a run works on, kept outside the graph's state so that no picture is ever written there."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from vald_agent.config import Config
from vald_agent.images.picture import Picture
from vald_agent.models.protocols import Floats, Reply, user_turn
from vald_agent.parts import Parts
from vald_agent.result import PictureCheck
from vald_agent.views import Views

Shown = Sequence[Picture | None]
"""What the model sees in place of each of a request's pictures. None drops it."""


class Responder(NamedTuple):
    """Holds the prompt or the conversation, and answers it once for each set of pictures.

    The second argument says that the reply goes to the caller as it is, and so may be streamed.
    """

    respond: Callable[[Sequence[Shown], bool], list[Reply]]
    arespond: Callable[[Sequence[Shown], bool], Awaitable[list[Reply]]]


class History(Protocol):
    """What a conversation already knows of its pictures."""

    def recall(self, picture: Picture) -> PictureCheck | None: ...

    def remember(self, check: PictureCheck) -> None: ...

    def is_new(self, picture: Picture) -> bool:
        """Whether it arrived after the model last spoke."""
        ...


@dataclass
class Request:
    pictures: Sequence[Picture]
    names: Sequence[str]
    prompt: str
    responder: Responder
    history: History | None = None
    on_progress: Callable[[dict[str, Any]], None] | None = None
    host_context: Any = None
    started: float = field(default_factory=time.monotonic)
    final_reply: Reply | None = None
    view_reply: Reply | None = None
    """The last view's reply, which carries the tool calls if the views agree on them."""
    raw_reply: Reply | None = None
    embeddings: dict[str, Floats] = field(default_factory=dict)
    _views: dict[str, Views] = field(default_factory=dict)

    def views(self, picture: Picture, config: Config, seed: int) -> Views:
        return self._views.setdefault(picture.sha256, Views(picture, config, seed))


def prompt_responder(parts: Parts, prompt: str) -> Responder:
    def turns(batch: Sequence[Shown]) -> list[Any]:
        return [user_turn([picture for picture in shown if picture], prompt) for shown in batch]

    def respond(batch: Sequence[Shown], final: bool) -> list[Reply]:
        return parts.vlm.generate(turns(batch), max_tokens=parts.config.max_tokens)

    async def arespond(batch: Sequence[Shown], final: bool) -> list[Reply]:
        vlm = await asyncio.to_thread(lambda: parts.vlm)  # The first use loads it.
        return await vlm.agenerate(turns(batch), max_tokens=parts.config.max_tokens)

    return Responder(respond, arespond)
