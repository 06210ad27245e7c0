"""A request's body as messages for the guard, and back again with only their payloads changed."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException

from vald_agent.server import documents
from vald_agent.server.multipart import Part, join_parts, split_parts

# Where each provider keeps the conversation.
_CONVERSATIONS = ("messages", "input", "contents")


@dataclass(frozen=True)
class Body:
    messages: list[Any]
    rebuild: Callable[[Sequence[Any]], Any]
    """Gives the body with other messages in it: bytes, or a document if it was one."""
    document: dict[str, Any] | None = None
    upload: bytes | None = None
    """The file, if the body holds exactly one."""


def read_body(content: bytes, headers: Headers, limit: int) -> Body:
    """Many servers read JSON whatever type it claims, so the content decides."""
    content, kind = unpacked(content, headers, limit), headers.get("content-type", "")
    if kind.lower().startswith("multipart/"):
        return _form(split_parts(content, kind), kind)
    try:
        return _json(documents.parse(content, exact=True))
    except ValueError as error:
        # Some parsers stop at the end of the first value, and would take what we could not read.
        if content.lstrip()[:1] in (b"{", b"[") or "json" in kind.lower():
            raise HTTPException(400, f"The request is not valid JSON: {error}") from None
    return Body([_file(content, kind)], lambda sent: sent[0]["data"], upload=content)


def unpacked(content: bytes, headers: Headers, limit: int) -> bytes:
    coding = ",".join(headers.getlist("content-encoding")).strip().lower()
    if coding in ("", "identity"):
        return content
    if coding not in ("gzip", "deflate"):
        raise HTTPException(415, "A request can be compressed with gzip or deflate, or not at all.")
    reader = zlib.decompressobj(zlib.MAX_WBITS | 32)  # Takes either header.
    try:
        plain = reader.decompress(content, limit + 1)
    except zlib.error as error:
        raise HTTPException(400, f"The request cannot be unpacked: {error}") from None
    if len(plain) > limit:
        raise too_large(limit)
    if not reader.eof or reader.unused_data:
        raise HTTPException(400, "The request is not one whole compressed stream.")
    return plain


def too_large(limit: int) -> HTTPException:
    return HTTPException(413, f"The request is over the limit of {limit / 1e6:g} MB.")


def _json(document: Any) -> Body:
    fields = document if isinstance(document, dict) else {}
    key = next((key for key in _CONVERSATIONS if isinstance(fields.get(key), list)), None)
    if key is None:
        return Body([{"role": "user", "body": document}], lambda sent: sent[0]["body"], fields)
    rest = {"role": "system", "body": fields | {key: []}}
    return Body([rest, *fields[key]], lambda sent: sent[0]["body"] | {key: list(sent[1:])}, fields)


def _form(parts: list[Part], kind: str) -> Body:
    messages = [_message(part) for part in parts]

    def rebuild(sent: Sequence[Any]) -> bytes:
        each = zip(parts, messages, sent, strict=True)
        return join_parts([p if old == new else _refilled(p, new) for p, old, new in each], kind)

    files = [part.content for part in parts if part.is_file]
    return Body(messages, rebuild, upload=files[0] if len(files) == 1 else None)


def _message(part: Part) -> dict[str, Any]:
    if part.content.lstrip()[:1] in (b"{", b"["):
        # A batch is a file of requests, one to a line.
        for pieces in ([part.content], part.content.splitlines()):
            try:
                return {"lines": [documents.parse(p, exact=True) for p in pieces if p.strip()]}
            except ValueError:
                continue
    if not part.is_file:
        try:
            return {"field": {part.name: part.content.decode()}}
        except UnicodeDecodeError:
            pass
    return _file(part.content, part.mime)


def _file(content: bytes, mime: str) -> dict[str, Any]:
    return {"type": "file", "mime_type": mime.partition(";")[0].strip(), "data": content}


def _refilled(part: Part, message: dict[str, Any]) -> Part:
    if "lines" in message:
        return part.holding(b"".join(documents.write(line) + b"\n" for line in message["lines"]))
    if "field" in message:
        [text] = message["field"].values()
        return part.holding(text.encode())
    return part.holding(message["data"], message["mime_type"])
