"""Opening a picture file by its content, within our own limits."""

import io
import struct
from collections.abc import Callable
from importlib import import_module
from typing import IO

from PIL import Image, ImageFile

from vald_agent.errors import ImageError, TooLarge, one_line
from vald_agent.images.mending import without_packed_text

# Pillow's plugin for each format that people upload. Its others include one that runs Ghostscript.
_PLUGINS = {
    "JPEG": "Jpeg",
    "PNG": "Png",
    "WEBP": "WebP",
    "GIF": "Gif",
    "BMP": "Bmp",
    "TIFF": "Tiff",
    "AVIF": "Avif",
    "JPEG2000": "Jpeg2K",
    "ICO": "Ico",
    "PPM": "Ppm",
}
_HEIF_BRANDS = {b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1"}
SIGNATURE_BYTES = 64
_DAMAGE = (
    OSError,
    SyntaxError,
    ValueError,
    EOFError,
    IndexError,
    TypeError,
    RuntimeError,
    struct.error,
    Image.DecompressionBombError,
)


def open_file(content: bytes, name: str) -> Image.Image:
    """Reads the header only.

    `Image.open` is avoided because its pixel limit is below what phones make, and changing that
    limit would change it for the host application too.
    """
    if not content:
        raise ImageError(f"{name} is empty.")
    try:
        image = _identify(content)
    except _DAMAGE as error:
        raise _damaged(name, error) from None
    if image is None:
        raise ImageError(f"{name} is not a picture. Formats: {', '.join(_PLUGINS)} and HEIC.")
    return image


def is_picture(content: bytes) -> bool:
    try:
        return _identify(content) is not None
    except _DAMAGE:  # Text can begin like a picture: "BMW ..." does.
        return False


def refuse_huge(image: Image.Image, name: str, max_pixels: int) -> None:
    pixels = image.width * image.height
    if pixels > max_pixels:
        raise TooLarge(
            f"{name} is {image.width}×{image.height} ({pixels / 1e6:g} megapixels); "
            f"the limit is {max_pixels / 1e6:g}. Resize it or raise max_pixels."
        )


def decode(image: Image.Image, name: str, max_pixels: int) -> None:
    refuse_huge(image, name, max_pixels)
    if 0 in image.size:
        raise ImageError(f"{name} has no pixels.")
    try:
        image.load()
    except _DAMAGE as error:
        raise _damaged(name, error) from None


def has_signature(start: bytes) -> bool:
    """Whether a file that begins like this claims to be a picture."""
    return _reader(start) is not None


def _identify(content: bytes) -> ImageFile.ImageFile | None:
    reader = _reader(content[:SIGNATURE_BYTES])
    return reader(io.BytesIO(without_packed_text(content)), "") if reader else None


def _reader(start: bytes) -> Callable[[IO[bytes], str], ImageFile.ImageFile] | None:
    if start[4:8] == b"ftyp" and b"avi" not in start[8 : int.from_bytes(start[:4])]:
        from pillow_heif import HeifImageFile

        return HeifImageFile if start[8:12] in _HEIF_BRANDS else None
    for kind, plugin in _PLUGINS.items():
        import_module(f"PIL.{plugin}ImagePlugin")
        factory, accepts = Image.OPEN[kind]
        if accepts and accepts(start[:16]) is True:
            return factory
    return None


def _damaged(name: str, error: Exception) -> ImageError:
    return ImageError(f"{name} is damaged or cut off: {one_line(error)}")
