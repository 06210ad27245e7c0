"""Finding everything in a conversation that can show a model pixels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from vald_agent.conversation.payloads import (
    Holding,
    holding,
    is_address,
    is_data_url,
    public_part,
    stated_mime,
)
from vald_agent.conversation.places import Place, is_models_own, is_plain, places

Kind = Literal["picture", "address", "pdf", "opaque"]
"""An `address` is that of a picture. What is `opaque` may hold pixels that we cannot get at."""

_TEXT_KEYS = {"text", "content", "output", "thinking", "reasoning_content"}
_PROVIDER_FILES = ("gs://", "s3://", "files/", "https://generativelanguage.googleapis.com/")
_SHORTEST_FILE = 256  # In base64. Hashes, ids and tokens are shorter.


@dataclass(frozen=True)
class Attachment:
    message: int
    place: Place
    kind: Kind
    name: str
    new: bool
    """Whether it arrived after the model last spoke."""
    current: bool
    """Whether the user has not moved on since. A turn that failed leaves no reply in a thread."""


def find_attachments(messages: Sequence[Any]) -> list[Attachment]:
    if is_plain(list(messages)):  # All at once is quicker, as messages share their keys.
        return []
    searched = [at for at, message in enumerate(messages) if not is_plain(message)]
    own = list(map(is_models_own, messages))
    # A last message of the model's is a reply that was begun for it.
    asked = max((at for at, spoken in enumerate(own) if not spoken), default=0)
    spoke = max((at for at in range(asked) if own[at]), default=-1)
    users = (at for at, message in enumerate(messages) if _is_users(message))
    latest = max(spoke + 1, max(users, default=0))
    # Not counted, because an agent's system prompt is not among its thread's messages.
    system = int(bool(messages) and _role(messages[0]) in ("system", "developer"))
    found = []
    for at in searched:
        where = "the system message" if at < system else f"message {at + 1 - system}"
        kinds = ((place, _kind(place, own[at])) for place in places(messages[at]))
        for number, (place, kind) in enumerate(((p, k) for p, k in kinds if k), start=1):
            noun = "Picture" if kind in ("picture", "address") else "Attachment"
            address = f" ({public_part(place.value)})" if is_address(place.value) else ""
            name = f"{noun} {number} of {where}{address}"
            found.append(Attachment(at, place, kind, name, new=at > spoke, current=at >= latest))
    return found


def text_of(message: Any) -> str:
    spoken = (p for p in places(message) if p.key in ("", "text", "content") and not p.is_data)
    return "\n".join(p.value for p in spoken if isinstance(p.value, str) and not holding(p.value))


def question_in(messages: Sequence[Any]) -> str:
    asked = filter(_is_users, reversed(messages))
    return next((text for text in map(text_of, asked) if text.strip()), "")


def _is_users(message: Any) -> bool:
    return isinstance(message, str) or _role(message) in ("user", "human")


def _role(message: Any) -> Any:
    return message.get("role", message.get("type")) if isinstance(message, Mapping) else None


def _kind(place: Place, models_own: bool) -> Kind | None:
    value, claim = place.value, place.claim
    # LiteLLM makes a picture of any tool result that begins as a data URL, whatever follows.
    whole_result = place.path == ("content",) and _role(place.holders[0]) == "tool"
    held = holding(value, expected=claim is not None or (whole_result and is_data_url(value)))
    if held == "picture":
        return "picture"
    if place.is_data or (isinstance(value, str) and not value):
        return None
    as_text = place.key in _TEXT_KEYS and not is_data_url(value)
    if (held == "pdf" and not as_text) or (claim and place.is_pdf_address):
        return "pdf" if place.is_content_block else "opaque"
    if claim:
        return _as_claimed(place, held, models_own)
    unknown = held == "binary" and not (as_text or models_own or place.is_providers_own)
    if not unknown or _is_id(place.key):  # LiteLLM packs Gemini's signatures into calls' ids.
        return None
    if is_data_url(value):
        return None if stated_mime(value).startswith("audio/") else "opaque"
    return "opaque" if len(value) >= _SHORTEST_FILE else None


def _as_claimed(place: Place, held: Holding | None, models_own: bool) -> Kind | None:
    """For a value that stands where a provider expects a file, and that is not a picture."""
    value, claim = place.value, place.claim
    by_name = isinstance(value, str) and value.lstrip()[:64].lower().startswith(_PROVIDER_FILES)
    if by_name or _is_id(place.key):
        return "opaque"
    if is_address(value):
        return "address" if claim == "picture" else None if claim == "audio" else "opaque"
    if held == "text" and stated_mime(value) == "text/plain":
        return None
    if claim == "picture":  # Reading it will say what is wrong with it.
        return "picture"
    harmless = claim == "audio" or place.is_plain_source or (claim == "text" and held != "binary")
    return None if harmless or (models_own and place.is_providers_own) else "opaque"


def _is_id(key: str) -> bool:
    return key.lower().endswith(("id", "ids"))
