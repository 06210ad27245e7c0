"""Keeping pictures out of traces."""

import hashlib
import re
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import BaseMessage
from pydantic import BaseModel

from vald_agent.integrations.blocks import Block, find_media, map_media
from vald_agent.integrations.transcript import with_content

_SEALED = "vald_sealed"
_BASE64 = re.compile(r"[A-Za-z0-9+/=_\r\n-]{512,}")


class _Sealed:
    """Carries a message past LangChain's callbacks, which can record only this object's repr."""

    __slots__ = ("_message",)

    def __init__(self, message: BaseMessage) -> None:
        self._message = message

    def open(self) -> BaseMessage:
        return self._message

    def __repr__(self) -> str:
        # LangChain's response cache goes by this too, so it must tell pictures apart.
        content = repr(self._message.content).encode(errors="replace")
        return f"<media {hashlib.sha256(content).hexdigest()}>"


def seal(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    def sealed(message: BaseMessage) -> BaseMessage:
        rest: list[Block] = map_media(message.content, lambda media: [])
        return with_content(message, [*rest, {"type": _SEALED, "media": _Sealed(message)}])

    return [sealed(message) if find_media(message.content) else message for message in messages]


def unseal(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    def opened(message: BaseMessage) -> BaseMessage:
        last = message.content[-1] if message.content else None
        held = last.get("media") if isinstance(last, dict) else None
        return held.open() if isinstance(held, _Sealed) else message

    return [opened(message) for message in messages]


def hide_pictures(value: Any) -> Any:
    """A copy of a span's inputs or outputs without encoded files.

    For the host's own spans: `Client(hide_inputs=hide_pictures, hide_outputs=hide_pictures)`.
    """
    if isinstance(value, BaseModel):
        value = dict(value)
    if isinstance(value, dict):
        return {key: hide_pictures(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [hide_pictures(item) for item in value]
    if isinstance(value, bytes):
        return "[hidden]"
    return _BASE64.sub("[hidden]", value) if isinstance(value, str) else value
