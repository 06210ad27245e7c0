"""What a single value holds, judged by its content."""

import base64
import codecs
import re
from itertools import islice
from typing import Literal
from urllib.parse import unquote_to_bytes, urlsplit

import numpy as np
from PIL import Image

from vald_agent.errors import ImageError
from vald_agent.images.decode import SIGNATURE_BYTES, has_signature, is_picture
from vald_agent.images.pdf import HEAD_BYTES, is_pdf
from vald_agent.images.sources import URL_SAFE, read_inline

Holding = Literal["picture", "pdf", "text", "binary"]

_DATA_URL = re.compile(r"\s*data:([^,\s;]*)[^,\n]*,", re.IGNORECASE)
# Encoders break lines, but a space between words means that this is prose.
_BASE64 = re.compile(r"\s*+(?:[\w+/=%-]++(?:[ \t]*+[\r\n]\s*+)?+)++\s*+", re.ASCII)
_LETTERS = re.compile(r"[\w+/%-]{1,64}", re.ASCII)
_CONTROL = re.compile(rb"[\0-\x08\x0e-\x1a]")
_SHORTEST = 16
_ANY_SIZE = 1 << 62


def holding(value: object, *, expected: bool = False) -> Holding | None:
    """What the file in `value` is, or None if the whole value is not a file.

    Where a file is `expected`, so is any sloppiness that a provider's decoder would forgive.
    """
    if isinstance(value, Image.Image | np.ndarray):
        return "picture" if expected or isinstance(value, Image.Image) else None
    if isinstance(value, bytes | bytearray | memoryview):
        return _judged(bytes(value[:HEAD_BYTES]), value)
    if not isinstance(value, str):
        return None
    url = _DATA_URL.match(value)
    start = url.end() if url else 0
    if url and "base64" not in url[0].lower():
        held = _judged(
            unquote_to_bytes(value[start:][: 3 * HEAD_BYTES].encode(errors="replace")), value
        )
        if held != "text" or holding(value[start:]) != "picture":
            return held
    if expected:
        held = _judged(_decoded_head(value, start), value)
        return held if held in ("picture", "pdf") or _BASE64.fullmatch(value, start) else None
    if (url or len(value) >= _SHORTEST) and _BASE64.fullmatch(value, start):
        return _judged(_decoded_head(value, start), value)
    return None


def may_be_file(text: str) -> bool:
    return bool(_DATA_URL.match(text) or (len(text) >= _SHORTEST and _BASE64.fullmatch(text)))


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


def _judged(head: bytes, value: object) -> Holding:
    if has_signature(head[:SIGNATURE_BYTES]) and (not _is_text(head) or _opens(value)):
        return "picture"
    if is_pdf(head):
        return "pdf"
    return "text" if _is_text(head) else "binary"


def _decoded_head(text: str, start: int) -> bytes:
    packed = ""
    for letters in islice(_LETTERS.finditer(text, start), 2 * HEAD_BYTES):
        if len(packed := packed + letters[0]) > 2 * HEAD_BYTES:
            break
    plain = re.sub(rb"[^\w+/-]", b"", unquote_to_bytes(packed)).translate(URL_SAFE)
    return base64.b64decode(plain[: len(plain) - (len(plain) % 4 == 1)] + b"==")[:HEAD_BYTES]


def _is_text(head: bytes) -> bool:
    """In any encoding that keeps ASCII, or in one that announces itself."""
    return head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or not _CONTROL.search(head)


def _opens(value: object) -> bool:
    """Text can begin like a picture, as "BMW" does, and one format is written in plain digits."""
    try:
        content = read_inline(value, "", _ANY_SIZE) if isinstance(value, str) else value
    except ImageError:
        return False
    return isinstance(content, bytes | bytearray | memoryview) and is_picture(bytes(content))
