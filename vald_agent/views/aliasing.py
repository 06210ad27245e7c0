"""A picture built to show something else once a careless resize samples its pixels.

Another process resizes in ways that we cannot see, so the usual sizes and grids are all tried.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from vald_agent.views.geometry import shrink

# In levels of 255: well above sampling noise, and well below the gap between two pictures.
THRESHOLD = 20.0

_SIDES = (224, 256, 336, 384, 448, 512, 768, 896, 1024, 1568, 2048)
_SMALLEST_SHRINK = 2  # Below this, the sampled pixels are much of what a viewer sees as well.
_SAMPLES, _BLOCKS = 56, 7


def sampling_gap(image: Image.Image, resized: Image.Image) -> float | None:
    """How far any sampled copy strays from a proper resize. None for a small picture."""
    if not (sizes := set(_likely_sizes(np.array(image.size)))):
        return None
    honest = _block_means(resized)
    # Libraries read either the first pixel of each cell, or those at its centre.
    copies = (_sampled(image, size, offset) for size, offset in product(sizes, (0, 0.5)))
    return float(max(np.abs(_block_means(copy) - honest).mean() for copy in copies))


def without_hidden_picture(image: Image.Image) -> Image.Image:
    """Halved until nothing hides. Such pixels stand out as print does, so restoring keeps them."""
    while (sampling_gap(image, image) or 0) > THRESHOLD:
        image = shrink(image, max(image.size) // 2)
    return image


def _likely_sizes(own: NDArray[np.intp]) -> Iterator[tuple[int, int]]:
    for side, fitted in product(_SIDES, (own, own.max(), own.min())):
        size = (own * side / fitted).round().astype(int)
        if (own / size.clip(1)).min() >= _SMALLEST_SHRINK and size.min() >= _SAMPLES:
            yield int(size[0]), int(size[1])


def _sampled(image: Image.Image, size: tuple[int, int], offset: float) -> Image.Image:
    """About `_SAMPLES` of the copy's rows and columns, evenly spread."""
    cell, stride = np.divide(image.size, size), np.floor_divide(size, _SAMPLES)
    step = cell * stride
    # Pillow maps the centre of each output pixel, and the nudge settles exact borders.
    start = cell * (stride // 2 + offset) - step / 2 + 1e-3
    shape = np.floor_divide(size, stride).tolist()
    return image.transform(
        shape, Image.Transform.AFFINE, (step[0], 0, start[0], 0, step[1], start[1])
    )


def _block_means(image: Image.Image) -> NDArray[np.float32]:
    return np.asarray(image.resize((_BLOCKS, _BLOCKS), Image.Resampling.BOX), np.float32)
