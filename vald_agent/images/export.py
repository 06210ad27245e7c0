"""Writing pixels out as a file."""

import base64
import io
from collections.abc import Iterator
from typing import Any

from PIL import Image

_JPEG_START, _JPEG_END, _START_OF_SCAN = b"\xff\xd8", b"\xff\xd9", 0xDA
_JPEG_METADATA = {*range(0xE0, 0xEE), 0xEF, 0xFE}  # 0xEE names the colour space, so it stays.
_PNG_START = b"\x89PNG\r\n\x1a\n"
_PNG_PIXELS = {b"IHDR", b"PLTE", b"IDAT", b"IEND"}
_JFIF = b"\xff\xe0\x00\x10JFIF\x00"  # This length leaves no room for a thumbnail.
# Only a file that was itself compressed as hard reaches the last few.
_QUALITIES = (92, 85, 75, 65, 55, 45, 35, 25)
_PLAIN_FROM = 70  # Below it, tables made for the picture save enough to be worth a second pass.


def encode(image: Image.Image, kind: str, **options: Any) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def jpeg_copy(image: Image.Image, quality: int) -> Image.Image:
    return Image.open(io.BytesIO(encode(image, "JPEG", quality=quality))).convert("RGB")


def to_file(
    image: Image.Image, file: bytes | None, *, lossy: bool, most_bytes: int | None = None
) -> tuple[str, bytes]:
    """A MIME type and content. Reusing the file's compressed pixels is exact, small and quick."""
    if file and file.startswith(_PNG_START):
        return "image/png", _bare_png(file)
    if file and (bare := _bare_jpeg(file)):
        return "image/jpeg", bare
    for mime_type, content in _best_first(image, lossy=lossy, limited=most_bytes is not None):
        if most_bytes is None or len(content) <= most_bytes:
            return mime_type, content
    return mime_type, content


def _best_first(image: Image.Image, *, lossy: bool, limited: bool) -> Iterator[tuple[str, bytes]]:
    # As PNG, a phone photo would pass providers' size limits.
    if not lossy:
        yield "image/png", encode(image, "PNG", compress_level=1)
    if not (lossy and limited):
        yield "image/jpeg", encode(image, "JPEG", quality=95, subsampling=0)
    for quality in _QUALITIES:
        yield "image/jpeg", encode(image, "JPEG", quality=quality, optimize=quality < _PLAIN_FROM)


def to_data_url(mime_type: str, content: bytes) -> str:
    return f"data:{mime_type};base64,{base64.b64encode(content).decode()}"


def _bare_png(file: bytes) -> bytes:
    kept, at, name = [_PNG_START], len(_PNG_START), b""
    while at < len(file) and name != b"IEND":
        name, end = file[at + 4 : at + 8], at + 12 + int.from_bytes(file[at : at + 4])
        if name in _PNG_PIXELS:
            kept.append(file[at:end])
        at = end
    return b"".join(kept)


def _bare_jpeg(file: bytes) -> bytes | None:
    """The first frame without previews or metadata, or None if the layout is irregular."""
    kept, at = [_JPEG_START], len(_JPEG_START)
    while at + 4 < len(file) and file[at] == 0xFF and file[at + 1] != 0xFF:
        if file[at + 1] == _START_OF_SCAN:
            end = file.find(_JPEG_END, at)
            return b"".join([*kept, file[at : end + 2]]) if end > 0 else None
        segment = file[at : at + 2 + int.from_bytes(file[at + 2 : at + 4])]
        if segment[1] not in _JPEG_METADATA or segment.startswith(_JFIF):
            kept.append(segment)
        at += len(segment)
    return None
