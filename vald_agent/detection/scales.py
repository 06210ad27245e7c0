"""The sizes at which the probe reads a picture, since an attack is plain only near its own."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from PIL import Image

from vald_agent.models.protocols import Pixels

# Providers read up to about 2,600 px. Counting pixels lets a long strip keep its detail.
_MOST_PIXELS, _LONGEST = 2600 * 2600, 16_000
_SMALLEST_PIXELS = 200 * 200
_SHORTEST = 16


class Scale(NamedTuple):
    step: int
    """How many of the picture's pixels each of these spans."""
    pixels: Pixels


def scales(image: Image.Image) -> Iterator[Scale]:
    """The finest first, each half of the last."""
    step = 1
    while image.width * image.height > _MOST_PIXELS * step**2 or max(image.size) > _LONGEST * step:
        step *= 2
    image = image.reduce(step) if step > 1 else image
    while True:
        pixels = np.array(image)
        if min(image.size) < _SHORTEST:
            lacking = [(0, max(_SHORTEST - side, 0)) for side in pixels.shape[:2]]
            pixels = np.pad(pixels, [*lacking, (0, 0)], "edge")
        yield Scale(step, pixels)
        if image.width * image.height < 4 * _SMALLEST_PIXELS:
            return
        image, step = image.reduce(2), 2 * step
