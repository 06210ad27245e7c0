"""A request for pictures and a prompt, as the Python API and the graph's input give them."""

import os
from collections.abc import Sequence
from typing import Any

from vald_agent.config import DEFAULT_PROMPT
from vald_agent.errors import ImageError
from vald_agent.graph.given import Given, Reading
from vald_agent.graph.request import Request, Shown
from vald_agent.images.budget import Budget
from vald_agent.images.load import Source
from vald_agent.images.pdf import Pdf
from vald_agent.images.sources import is_inline
from vald_agent.models.protocols import Conversation, Reply
from vald_agent.parts import Parts


def load_pictures(
    parts: Parts,
    images: Any,
    reading: Reading | None = None,
    paths: tuple[type, ...] = (str, os.PathLike),
) -> list[Given]:
    """By default, as `vlm` reads them. Only sources of the types in `paths` may name a file."""
    sources = list(images) if isinstance(images, list | tuple) else [images]
    if images is None or not sources:
        raise ImageError("No picture was given.")
    reading = reading or Reading(parts.config, parts.fit, in_process=not parts.is_hosted)
    budget, opened = Budget(parts.config.max_pixels, parts.config.max_bytes), []
    for number, source in enumerate(sources, start=1):
        name = _name(source, number)
        file, _ = parts.open(source, name, open_paths=isinstance(source, paths))
        if isinstance(file, bytes | Pdf):  # Every header is counted before any is decoded.
            budget.spend(file, name)
        opened.append((file, name))
    loaded = []
    for file, name in opened:
        found = parts.read(file, name)
        if isinstance(found, Pdf):
            loaded += [Given.of_page(page, reading) for page in found.pages]
        else:
            loaded.append(Given(found.sha256, name, found, reading))
    return loaded


def prompt_request(
    parts: Parts, pictures: Sequence[Given], prompt: str | None, host_context: Any = None
) -> Request:
    question = prompt or DEFAULT_PROMPT

    def turn(shown: Shown) -> Conversation:
        pairs = zip(pictures, shown, strict=True)
        pieces = [piece for given, copy in pairs if copy for piece in (copy, *given.text_layer)]
        content = [
            {"type": "text", "text": piece} if isinstance(piece, str) else piece
            for piece in (*pieces, question)
        ]
        return [{"role": "user", "content": content}]

    def respond(batch: Sequence[Shown], final: bool) -> list[Reply]:
        return parts.vlm.generate(list(map(turn, batch)), max_tokens=parts.config.max_tokens)

    return Request(pictures, question, respond, host_context=host_context)


def _name(source: Source, number: int) -> str:
    named = isinstance(source, os.PathLike) or (isinstance(source, str) and not is_inline(source))
    return str(source)[:200] if named else f"Picture {number}"
