"""The one loader that every interface uses."""

import hashlib
import os
from dataclasses import replace
from typing import IO, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from vald_agent.config import MAX_BYTES, MAX_PIXELS
from vald_agent.errors import ImageError, TooLarge
from vald_agent.images.decode import decode, open_file
from vald_agent.images.display import as_displayed
from vald_agent.images.mending import with_end_marker
from vald_agent.images.picture import Picture, most_bytes_for
from vald_agent.images.sources import check_size, is_inline, read_inline, read_path, read_stream

Source: TypeAlias = (
    str | os.PathLike[str] | bytes | IO[bytes] | Image.Image | NDArray[Any] | Picture
)

_LOSSY_FORMATS = {"JPEG", "MPO", "HEIF", "AVIF"}


def load_image(
    source: Source, *, max_pixels: int = MAX_PIXELS, max_bytes: int = MAX_BYTES
) -> Image.Image:
    """The RGB picture that a viewer shows for a path, file, data URL, PIL picture or array."""
    return load_picture(source, max_pixels=max_pixels, max_bytes=max_bytes).image


def load_picture(
    source: Source,
    *,
    name: str = "The picture",
    max_pixels: int = MAX_PIXELS,
    max_bytes: int = MAX_BYTES,
    open_paths: bool = True,
) -> Picture:
    if isinstance(source, Picture):
        return source
    if isinstance(source, np.ndarray):
        source = _from_array(source)
    if isinstance(source, Image.Image):
        decode(source, name, max_pixels)
        # `convert` copies, so the caller cannot change the pixels after they were checked.
        return Picture.from_image(_without_metadata(as_displayed(source).convert("RGB")))

    content, name = file_of(source, name, max_bytes, open_paths=open_paths)
    return _from_file(content, name, max_pixels)


def holds_pixels(source: Source) -> bool:
    return isinstance(source, Picture | np.ndarray | Image.Image)


def file_of(source: Any, name: str, max_bytes: int, *, open_paths: bool) -> tuple[bytes, str]:
    """The file's content, and its path or else `name`."""
    if isinstance(source, bytes | bytearray | memoryview):
        content = bytes(source)
    elif isinstance(source, str) and is_inline(source):
        content = read_inline(source, name, max_bytes)
    elif isinstance(source, str | os.PathLike):
        if not open_paths:
            raise ImageError(f"{name} must be a data URL or base64: paths are not opened here.")
        name, content = os.fspath(source), read_path(source, max_bytes)
    elif hasattr(source, "read"):
        content = read_stream(source, name, max_bytes)
    else:
        raise ImageError(f"{name} is a {type(source).__name__}, which holds no picture.")
    check_size(len(content), name, max_bytes)
    return content, name


def _from_file(content: bytes, name: str, max_pixels: int) -> Picture:
    stored = open_file(content, name)
    try:
        decode(stored, name, max_pixels)
    except ImageError as error:
        if isinstance(error, TooLarge) or not (mended := with_end_marker(content)):
            raise
        picture = _from_file(mended, name, max_pixels)
        return replace(picture, sha256=hashlib.sha256(content).hexdigest())
    shown = as_displayed(stored)
    reusable = shown is stored and stored.format in ("JPEG", "MPO", "PNG")
    lossy = stored.format in _LOSSY_FORMATS or (stored.format == "WEBP" and _is_lossy_webp(content))
    # A copy is a plain picture, on which no later frame can be sought. It doubles the memory.
    one_frame = stored.format in ("JPEG", "PNG") and not getattr(stored, "is_animated", False)
    plain = shown.mode == "RGB" and (one_frame or shown is not stored)
    image = _without_metadata(shown if plain else shown.convert("RGB"))
    sha256 = hashlib.sha256(content).hexdigest()
    most_bytes = most_bytes_for(len(content), lossy=lossy)
    return Picture(image, sha256, content if reusable else None, lossy, most_bytes)


def _is_lossy_webp(content: bytes) -> bool:
    """A phone's file has chunks of metadata before its pixels."""
    at = 12
    while (chunk := content[at : at + 4]) in (b"VP8X", b"ICCP", b"ALPH"):
        size = int.from_bytes(content[at + 4 : at + 8], "little")
        at += 8 + size + size % 2
    return chunk == b"VP8 "


def _from_array(array: NDArray[Any]) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if not array.size or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))):
        raise ImageError(f"The array is {array.shape}; a picture is height × width × 1, 3 or 4.")
    if array.dtype == np.uint16:
        array = array >> 8
    elif array.dtype.kind in "fb" and array.max() <= 1:
        array = array * 255.0
    if array.dtype.kind not in "fiu" or not 0 <= array.min() <= array.max() <= 255:
        raise ImageError("The array's values must lie in 0–255, or in 0–1 if they are floats.")
    return Image.fromarray(array.round().astype(np.uint8))


def _without_metadata(image: Image.Image) -> Image.Image:
    image.info = {}
    return image
