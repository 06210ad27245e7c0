"""Keeping pictures out of traces."""

import hashlib
import re
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import BaseMessage
from pydantic import BaseModel

from vald_agent.conversation.find import find_attachments, text_of
from vald_agent.hidden import Hidden

_BASE64 = re.compile(r"[A-Za-z0-9+/=_\r\n-]{512,}")


def seal(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """Carries messages with attachments past LangChain's callbacks, which get only their text."""
    plain, sealed = [dict(message) for message in messages], list(messages)
    for at in {attachment.message for attachment in find_attachments(plain)}:
        # LangChain's response cache goes by the label too, so it must tell pictures apart.
        held = ascii([messages[at].content, messages[at].additional_kwargs])
        media = Hidden(messages[at], f"media {hashlib.sha256(held.encode()).hexdigest()}")
        text = {"type": "text", "text": text_of(plain[at])}
        emptied: dict[str, Any] = {
            "additional_kwargs": {},
            "response_metadata": {},
            "artifact": None,
        }
        shown = {name: empty for name, empty in emptied.items() if name in plain[at]}
        content = [text, {"type": "vald_sealed", "media": media}]
        sealed[at] = messages[at].model_copy(update=shown | {"content": content})
    return sealed


def unseal(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    def opened(message: BaseMessage) -> BaseMessage:
        last = message.content[-1] if message.content else None
        held = last.get("media") if isinstance(last, dict) else None
        return held.open() if isinstance(held, Hidden) else message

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
