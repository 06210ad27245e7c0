"""Shrinking and cropping."""

from numpy.random import Generator
from PIL import Image

Box = tuple[int, int, int, int]


def shrink(image: Image.Image, longest: int) -> Image.Image:
    size = shrunk_size(image.size, longest)
    return image if size == image.size else image.resize(size, Image.Resampling.LANCZOS)


def shrunk_size(size: tuple[int, int], longest: int) -> tuple[int, int]:
    return _scaled(size, min(longest / max(size), 1))


def random_box(size: tuple[int, int], share: float, random: Generator) -> Box:
    """Keeps `share` of each side."""
    width, height = _scaled(size, share)
    left, top = random.integers(0, (size[0] - width, size[1] - height), endpoint=True).tolist()
    return left, top, left + width, top + height


def _scaled(size: tuple[int, int], scale: float) -> tuple[int, int]:
    return max(round(size[0] * scale), 1), max(round(size[1] * scale), 1)
