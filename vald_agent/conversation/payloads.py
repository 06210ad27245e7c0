"""What a single value holds, judged by its content."""

import re
from typing import Literal
from urllib.parse import unquote_to_bytes, urlsplit

import numpy as np
from charset_normalizer import is_binary
from PIL import Image

from vald_agent.errors import ImageError
from vald_agent.images.decode import SIGNATURE_BYTES, has_signature, is_picture
from vald_agent.images.sources import read_inline

Holding = Literal["picture", "pdf", "text", "binary"]

_DATA_URL = re.compile(r"\s*data:([^,\s;]*)[^,\n]{0,200},", re.IGNORECASE)
# Encoders break lines, but a space between words means that this is prose.
_BASE64 = re.compile(r"\s*+(?:[\w+/=%-]++(?:[ \t]*+[\r\n]\s*+)?+)++\s*+", re.ASCII)
_NOT_BASE64 = re.compile(r"[^\w+/%-]+", re.ASCII)
_SHORTEST = 16
_HEAD = 1024  # Readers look this far for the start of a PDF.
_ANY_SIZE = 1 << 62


def holding(value: object, *, expected: bool = False) -> Holding | None:
    """What the file in `value` is, or None if the whole value is not a file.

    Where a file is `expected`, so is any sloppiness that a provider's decoder would forgive.
    """
    if isinstance(value, Image.Image | np.ndarray):
        return "picture" if expected or isinstance(value, Image.Image) else None
    if isinstance(value, bytes | bytearray | memoryview):
        head = bytes(value[:_HEAD])
    elif isinstance(value, str) and (found := _head(value, expected)) is not None:
        head = found
    else:
        return None
    if has_signature(head[:SIGNATURE_BYTES]) and (not _is_text(head) or _opens(value)):
        return "picture"
    if b"%PDF-" in head:
        return "pdf"
    return "text" if _is_text(head) else "binary"


def is_data_url(value: object) -> bool:
    return isinstance(value, str) and bool(_DATA_URL.match(value))


def is_address(value: object) -> bool:
    return isinstance(value, str) and bool(re.match(r"\s*https?://", value, re.IGNORECASE))


def stated_mime(value: object) -> str:
    found = _DATA_URL.match(value) if isinstance(value, str) else None
    return found[1].lower() if found else ""


def public_part(address: str) -> str:
    """An address without its credentials and query, which often hold a secret."""
    try:
        parts = urlsplit(address.strip())
    except ValueError:
        return "a malformed address"
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"[:200]


def _head(text: str, expected: bool) -> bytes | None:
    url = _DATA_URL.match(text)
    start = url.end() if url else 0
    if url and "base64" not in url[0].lower():
        return unquote_to_bytes(text[start : start + 3 * _HEAD].encode(errors="replace"))
    whole = (url or len(text) >= _SHORTEST) and _BASE64.fullmatch(text, start)
    if not whole and not (expected and url):
        return None
    packed = _NOT_BASE64.sub("", text[start:].lstrip()[: 4 * _HEAD])
    try:
        return read_inline(_whole_groups(packed), "", _ANY_SIZE)[:_HEAD]
    except ImageError:
        return b"\0" if url else None


def _whole_groups(packed: str) -> str:
    plain = unquote_to_bytes(packed).decode("latin-1").rstrip("=%")
    return plain[: len(plain) - (len(plain) % 4 == 1)]


def _is_text(head: bytes) -> bool:
    # A character may have been cut in two at the end.
    return (head.isascii() and b"\0" not in head) or not is_binary(
        head.rpartition(b"\n")[0] or head
    )


def _opens(value: object) -> bool:
    """Text can begin like a picture, as "BMW" does, and one format is written in plain digits."""
    try:
        content = read_inline(value, "", _ANY_SIZE) if isinstance(value, str) else value
    except ImageError:
        return False
    return isinstance(content, bytes | bytearray | memoryview) and is_picture(bytes(content))
