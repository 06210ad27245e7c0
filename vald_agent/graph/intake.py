"""A request for pictures and a prompt, as the Python API and the graph's input give them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from vald_agent.config import DEFAULT_PROMPT, Config
from vald_agent.errors import ImageError
from vald_agent.graph.request import Copy, Request, Shown
from vald_agent.images.load import Source
from vald_agent.images.picture import Picture
from vald_agent.images.sources import is_inline
from vald_agent.models.protocols import Reply, user_turn
from vald_agent.parts import Parts
from vald_agent.views import Fit, PictureView, Views


@dataclass(frozen=True)
class Loaded:
    picture: Picture
    name: str
    config: Config
    fit: Fit | None
    new: bool = True
    _views: dict[int, Views] = field(default_factory=dict)

    @property
    def sha256(self) -> str:
        return self.picture.sha256

    def views(self, seed: int) -> Views:
        """The detector and the model share them, and with them their features."""
        return self._views.setdefault(seed, Views(self.picture, self.config, seed, self.fit))

    def copy(self, seed: int, which: Copy) -> PictureView:
        if which == "original":
            return PictureView("", self.picture)
        return self.views(seed).light if which == "light" else self.views(seed)[which]


def load_pictures(
    parts: Parts, images: Any, fit: Fit | None, paths: tuple[type, ...] = (str, os.PathLike)
) -> list[Loaded]:
    """Only sources of the types in `paths` may name a file."""
    sources = list(images) if isinstance(images, list | tuple) else [images]
    if images is None or not sources:
        raise ImageError("No picture was given.")
    loaded = []
    for number, source in enumerate(sources, start=1):
        name = _name(source, number)
        picture = parts.load(source, name, open_paths=isinstance(source, paths))
        loaded.append(Loaded(picture, name, parts.config, fit))
    return loaded


def prompt_request(
    parts: Parts, pictures: Sequence[Loaded], prompt: str | None, host_context: Any = None
) -> Request:
    question = prompt or DEFAULT_PROMPT

    def respond(batch: Sequence[Shown], final: bool) -> list[Reply]:
        turns = [user_turn([each for each in shown if each], question) for shown in batch]
        return parts.vlm.generate(turns, max_tokens=parts.config.max_tokens)

    return Request(pictures, question, respond, host_context=host_context)


def _name(source: Source, number: int) -> str:
    named = isinstance(source, os.PathLike) or (isinstance(source, str) and not is_inline(source))
    return str(source)[:200] if named else f"Picture {number}"
