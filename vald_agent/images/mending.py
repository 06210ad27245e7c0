"""Files that viewers show and Pillow refuses."""

import io

from PIL import Image, JpegImagePlugin

_PNG_START, _JPEG_START, _JPEG_END = b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff", b"\xff\xd9"
_PACKED_TEXT = (b"zTXt", b"iTXt")


def without_packed_text(content: bytes) -> bytes:
    """Pillow refuses a PNG whose text unpacks to over a megabyte. Viewers never unpack it."""
    if not content.startswith(_PNG_START) or not any(name in content for name in _PACKED_TEXT):
        return content
    kept, at = [_PNG_START], len(_PNG_START)
    while at < len(content):
        end = at + 12 + int.from_bytes(content[at : at + 4])
        if content[at + 4 : at + 8] not in _PACKED_TEXT:
            kept.append(content[at:end])
        at = end
    return b"".join(kept)


def with_end_marker(content: bytes) -> bytes | None:
    """A JPEG that lacks only its end marker. If pixels are missing, padding would change them."""
    if not content.startswith(_JPEG_START):
        return None
    bare = content.removesuffix(b"\xff")
    try:
        ended, padded = (_small(bare + padding + _JPEG_END) for padding in (b"", b"\x5a" * 4096))
    except (OSError, SyntaxError, ValueError):
        return None
    return bare + _JPEG_END if ended.tobytes() == padded.tobytes() else None


def _small(content: bytes) -> Image.Image:
    image = JpegImagePlugin.JpegImageFile(io.BytesIO(content))
    image.draft(None, (max(image.width // 2, 1), max(image.height // 2, 1)))
    image.load()
    return image
