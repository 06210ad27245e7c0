"""The ways in which a picture's file reaches us."""

import base64
import binascii
import os
import re
from pathlib import Path
from typing import IO
from urllib.parse import unquote, unquote_to_bytes

from vald_agent.errors import ImageError

_LONGEST_PATH = 4096
_BASE64 = re.compile(r"[\w\s+/=-]+", re.ASCII)
# How the files of the common formats begin, in base64.
_PICTURE_START = re.compile(r"\s*([/_]9j[/_]|iVBORw|R0lGOD|UklGR|JVBERi)")
URL_SAFE = bytes.maketrans(b"-_", b"+/")


def is_inline(text: str) -> bool:
    """Whether `text` holds a file, rather than naming one."""
    if text.lstrip()[:5].lower() == "data:" or len(text) > _LONGEST_PATH:
        return True
    return bool(_PICTURE_START.match(text) and _BASE64.fullmatch(text))


def read_inline(text: str, name: str, max_bytes: int) -> bytes:
    """Decodes a data URL or bare base64. The stated MIME type is ignored: it is often wrong."""
    header, _, payload = text.partition(",") if "," in text else ("", "", text)
    check_size(len(payload) // 3, name, max_bytes)  # Spares decoding what cannot fit.
    if header and "base64" not in header.lower() and not _PICTURE_START.match(payload):
        return unquote_to_bytes(payload.encode(errors="replace"))
    try:
        packed = (unquote(payload) if "%" in payload else payload).encode("ascii")
        packed = packed.translate(URL_SAFE, b" \t\r\n=")
        return base64.b64decode(packed + b"=" * (-len(packed) % 4), validate=True)
    except (binascii.Error, UnicodeEncodeError):
        raise ImageError(f"{name} is not valid base64.") from None


def read_path(path: str | os.PathLike[str], max_bytes: int) -> bytes:
    name = os.fspath(path)
    if re.match(r"https?://", name, re.IGNORECASE):
        raise ImageError(f"{name} is an address. Download it first, or send it through ChatVald.")
    try:
        file = Path(path).expanduser()
        check_size(file.stat().st_size, name, max_bytes)
        with file.open("rb") as stream:
            return read_stream(stream, name, max_bytes)
    except OSError as error:
        raise ImageError(f"Cannot read {name}: {error.strerror}.") from None
    except (ValueError, RuntimeError) as error:
        raise ImageError(f"Cannot read {name!r}: {error}.") from None


def read_stream(stream: IO[bytes], name: str, max_bytes: int) -> bytes:
    if stream.seekable():  # A buffer that was just written to stands at its end.
        stream.seek(0)
    content = bytearray()
    while chunk := stream.read(1 << 20):
        if isinstance(chunk, str):
            raise ImageError(f"{name} is open as text. Open it with mode 'rb'.")
        content += chunk
        check_size(len(content), name, max_bytes)
    return bytes(content)


def check_size(size: int, name: str, max_bytes: int) -> None:
    if size > max_bytes:
        raise ImageError(
            f"{name} is over the limit of {max_bytes / 1e6:g} MB. Shrink it or raise max_bytes."
        )
