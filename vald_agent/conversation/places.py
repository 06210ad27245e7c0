"""Walking a message, and what the keys around a value say of it.

Content decides what is a picture. These words only settle what content cannot: whether a provider
would fetch an address or open an id, and which values it reads as plain text.
"""

import mimetypes
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from vald_agent.conversation.payloads import is_address, may_be_file, public_part, stated_mime
from vald_agent.errors import TooLarge

Claim = Literal["picture", "file", "audio", "text"]
Key = str | int

DEEPEST = 100
_SCALARS = (int, float, type(None))
_PDF, _SCREENSHOT = "application/pdf", "computer_call_output"
MIME_KEYS = ("mime_type", "media_type", "mimeType", "mediaType", "format", "output_format")


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE)


_MODEL_ROLES = {"assistant", "model", "ai", "AIMessageChunk"}
_MODEL_ITEMS = _words(r"(_call|^reasoning|^compaction)$")
_CALLS = _words(r"(tool_?(use|call)|function|_call)(s|_chunks?)?$")
_BLOCK_LISTS = ("content", "parts", "output", "system")
_ARGUMENTS = {"args", "arguments", "input", "partial_json"}
# A tool's structured result, what LangChain keeps beside a message, and a request's declarations.
_DATA_KEYS = {
    *("json", "response", "annotations", "citations", "artifact", "response_metadata"),
    *("metadata", "tools", "mcp_servers", "schema", "json_schema", "generationConfig"),
}
_PAYLOAD_KEYS = _words(
    r"^(data|base64|bytes|blob|path|result|images?|videos?|(\w*_|file|image|video)?ur[il]s?|file_?(data|ids?))$"
)
_PICTURE_WORDS = _words(r"image|screenshot")
_FILE_WORDS = _words(r"file|document|media|video|upload|resource$|attachment|inline_?data|s3")
_TEXT_TYPES = _words(
    r"text|^(base64|url|content|human|ai|tool|system|chat|non_standard)$"
    r"|search|fetch|citation|link|location|thinking|reason|refusal|message|call|use$|result|output"
)
_PROVIDERS_OWN = _words(r"signature|encrypted|redacted")


@dataclass(frozen=True)
class Place:
    path: tuple[Key, ...]
    holders: tuple[Any, ...]
    """The containers on the way down: `holders[n][path[n]]` is the next."""
    value: Any

    @cached_property
    def key(self) -> str:
        return next((key for key in reversed(self.path) if isinstance(key, str)), "")

    @cached_property
    def block_depth(self) -> int:
        """Where the block begins: at the innermost mapping that stands in a list."""
        listed = (n for n in range(1, len(self.path)) if isinstance(self.path[n - 1], int))
        return max((n for n in listed if isinstance(self.holders[n], Mapping)), default=0)

    @cached_property
    def layers(self) -> list[Mapping[str, Any]]:
        """The block, and the mappings inside it that lead to the value."""
        return [each for each in self.holders[self.block_depth :] if isinstance(each, Mapping)]

    @property
    def is_content_block(self) -> bool:
        """Whether blocks of text and pictures could stand in place of the one that holds it."""
        depth = self.block_depth
        if depth < 2 or self.path[depth - 2] not in _BLOCK_LISTS:
            return False
        of_a_call = "call" in str(self.layers[0].get("type")) or "functionResponse" in self.path
        return not (of_a_call or self.is_data or self.key in ("content", "output"))

    @property
    def is_data(self) -> bool:
        """Whether it is somebody's JSON, in which no key means anything to a provider."""
        return not _DATA_KEYS.isdisjoint(self.path[:-1]) and "parts" not in self.path[-4:]

    @property
    def is_providers_own(self) -> bool:
        names = [*self.path, *(layer.get("type") for layer in self.layers)]
        return any(isinstance(name, str) and _PROVIDERS_OWN.search(name) for name in names)

    @property
    def is_plain_source(self) -> bool:
        """Whether the block says that this value is a document's text, and not encoded."""
        holder = self.layers[-1] if self.layers else {}
        said = "text" in (holder.get("type"), holder.get("source_type"))
        return said and self.key == "data" and all(map(_is_textual, self.mimes))

    @cached_property
    def claim(self) -> Claim | None:
        """What a provider would take the value for. None if it would not open or fetch it."""
        if self._is_screenshot:
            return "picture"
        by_id = self.key == "id" and self.layers and self.layers[-1].get("source_type") == "id"
        if self.is_data or not (by_id or _PAYLOAD_KEYS.match(self.key)):
            return None
        keys = [key for key in self.path[self.block_depth :] if isinstance(key, str)]
        types = [kind for layer in self.layers if isinstance(kind := layer.get("type"), str)]
        names, mimes = " ".join([*keys, *types]), self.mimes
        if _PICTURE_WORDS.search(names) or any(mime.startswith("image/") for mime in mimes):
            return "picture"
        # A search result's address, or the id of a file that a provider's tool wrote, is a mention.
        mention = types and all(map(_TEXT_TYPES.search, types))
        filed = any(map(_FILE_WORDS.search, [*(keys[:-1] if mention else keys), *types]))
        if not (filed or (types and not mention) or "audio" in names.lower() or mimes):
            return None
        if self._guessed_mime.startswith("image/"):
            return "picture"
        if self._is_audio(names, filed):
            return "audio"
        return "text" if mimes and all(map(_is_textual, mimes)) else "file"

    @property
    def is_pdf_address(self) -> bool:
        return is_address(self.value) and (self.mimes or [self._guessed_mime]) == [_PDF]

    @cached_property
    def mimes(self) -> list[str]:
        stated = [layer.get(key) for layer in self.layers for key in MIME_KEYS]
        stated.append(stated_mime(self.value))
        return [mime.lower() for mime in stated if isinstance(mime, str) and "/" in mime]

    @property
    def _guessed_mime(self) -> str:
        known = is_address(self.value) and mimetypes.guess_type(public_part(self.value))[0]
        return known or ""

    @property
    def _is_screenshot(self) -> bool:
        """OpenAI's computer tool returns one as a LangChain message's whole text."""
        beside = self.layers[0].get("additional_kwargs") if self.path == ("content",) else None
        return isinstance(beside, Mapping) and beside.get("type") == _SCREENSHOT

    def _is_audio(self, names: str, filed: bool) -> bool:
        """Only if nothing around it says otherwise: one decoy key must not be enough."""
        if is_address(self.value):  # For a file's address, providers go by what the server sends.
            mimes = self.mimes or [self._guessed_mime]
            return not filed and all(mime.startswith("audio/") for mime in mimes)
        if self.mimes and not re.search("video|document", names, re.IGNORECASE):
            return all(mime.startswith("audio/") for mime in self.mimes)
        return "audio" in names.lower() and not filed


def _is_textual(mime: str) -> bool:
    return mime.startswith(("text/", "application/json"))


def is_models_own(message: Any) -> bool:
    if not isinstance(message, Mapping):
        return False
    role, kind = message.get("role"), message.get("type")
    if isinstance(role, str):
        return role in _MODEL_ROLES
    return isinstance(kind, str) and (kind in _MODEL_ROLES or bool(_MODEL_ITEMS.search(kind)))


def is_plain(message: Any) -> bool:
    """A quick test that spares most messages the search: true only if that would find nothing."""
    keys, texts, waiting = set[str](), set[str](), [(0, [("", message)])]
    while waiting:
        depth, entries = waiting.pop()
        for key, value in entries:
            if isinstance(value, str) and isinstance(key, str):
                keys.add(key)
                texts.add(value)
            elif isinstance(value, dict) and depth < DEEPEST:
                waiting.append((depth + 1, list(value.items())))
            elif isinstance(value, list) and depth < DEEPEST:
                waiting.append((depth + 1, [(key, item) for item in value]))
            elif not isinstance(value, _SCALARS):
                return False
    if "source_type" in keys or _SCREENSHOT in texts:
        return False
    return not (any(map(_PAYLOAD_KEYS.match, keys)) or any(map(may_be_file, texts)))


def places(message: Any) -> Iterator[Place]:
    """Every value in `message`, but for the arguments of the model's own tool calls."""
    return _below(message, (), (), is_models_own(message))


def _below(
    value: Any, path: tuple[Key, ...], holders: tuple[Any, ...], own: bool
) -> Iterator[Place]:
    if len(path) > DEEPEST:
        raise TooLarge(f"A message is nested more than {DEEPEST} levels deep.")
    if isinstance(value, Mapping):
        skipped = _ARGUMENTS if own and _is_call(value, path) else ()
        for key, item in value.items():
            if key not in skipped:
                yield from _below(item, (*path, key), (*holders, value), own)
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from _below(item, (*path, index), (*holders, value), own)
    elif not isinstance(value, int | float | None):
        yield Place(path, holders, value)


def _is_call(holder: Mapping[str, Any], path: tuple[Key, ...]) -> bool:
    names = [holder.get("type"), next((k for k in reversed(path) if isinstance(k, str)), None)]
    return any(
        isinstance(name, str) and _CALLS.search(name.replace("Call", "_call")) for name in names
    )
