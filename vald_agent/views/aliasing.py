"""A picture built to show something else once a careless resize samples its pixels.

Whatever the size and the filter, the pixels that such a resize reads lie on a grid. So this looks
for pixels that stand out from their neighbours on a grid, and nowhere between its points.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageChops, ImageFilter
from scipy.fft import rfft2

from vald_agent.views.geometry import Box, shrink

THRESHOLD = 0.2

_BLOCK, _MOST_BLOCKS = 96, 256
_NEIGHBOURS = ImageFilter.BoxBlur(4)
_STANDS_OUT = 14  # In levels of 255. A restoration removes what is fainter.
_SMALLEST_COPY = 200  # No model reads less, so a wider grid is a pattern like any other.
_SMALLEST_SIDE = 3 * 224  # A smaller picture is shrunk too little to hide much.
_FINEST_PITCH = 2.4  # On a finer grid, the sampled pixels are much of what a viewer sees as well.
_WINDOW = np.outer(*[np.hanning(_BLOCK + 2)[1:-1].astype(np.float32)] * 2)


class Grid(NamedTuple):
    strength: float
    """From 0 to 1, where nothing stands out but on the grid."""
    pitch: float
    """In pixels."""
    box: Box
    """Where it is plainest."""


def find_grid(image: Image.Image) -> Grid | None:
    """None for a picture too small to hide anything so."""
    if max(image.size) < _SMALLEST_SIDE or len(boxes := _blocks(image.size)) < 2:
        return None
    # In cycles for each block. The window blurs those below 7, whose multiples are found instead.
    widest = round(_BLOCK * _SMALLEST_COPY / max(image.size))
    lowest, highest = max(widest, 7), int(_BLOCK / _FINEST_PITCH)
    grids = _grid_strengths(_standing_out(image, boxes))
    # A wide grid shows at every multiple of its frequency too.
    too_low = slice(3, max(widest - 1, 3))
    wide = grids[:, too_low, too_low].max(axis=(1, 2), initial=0, keepdims=True)
    fine = grids[:, lowest : highest + 1, lowest : highest + 1] - wide
    # One block can be chance, so the second best at the same pitch counts.
    second = np.partition(fine, -2, axis=0)[-2]
    down, across = np.argwhere(second >= second.max() - 0.2 * abs(second.max()))[0]
    pitch = _BLOCK / (lowest + min(down, across))
    return Grid(max(float(second.max()), 0), float(pitch), boxes[fine[:, down, across].argmax()])


def without_hidden_picture(image: Image.Image) -> Image.Image:
    """Shrunk until nothing hides. Such pixels stand out as print does, so restoring keeps them."""
    while (grid := find_grid(image)) and grid.strength > THRESHOLD:
        image = shrink(image, round(max(image.size) / grid.pitch))
    return image


def _blocks(size: tuple[int, int]) -> list[Box]:
    counts = np.floor_divide(size, _BLOCK)
    thinning = max((counts.prod() / _MOST_BLOCKS) ** 0.5, 1)
    counts = np.ceil(counts / thinning).clip(max=_MOST_BLOCKS).astype(int)
    starts = (
        np.linspace(0, side - _BLOCK, n, dtype=int) for side, n in zip(size, counts, strict=True)
    )
    return [(x, y, x + _BLOCK, y + _BLOCK) for x, y in product(*(each.tolist() for each in starts))]


def _standing_out(image: Image.Image, boxes: list[Box]) -> NDArray[np.float32]:
    """Blocks × side × side."""
    column = Image.new("RGB", (_BLOCK, _BLOCK * len(boxes)))
    for index, box in enumerate(boxes):
        column.paste(image.crop(box), (0, index * _BLOCK))
    red, green, blue = ImageChops.difference(column, column.filter(_NEIGHBOURS)).split()
    gaps = np.asarray(ImageChops.lighter(ImageChops.lighter(red, green), blue), np.float32)
    excess = (gaps - _STANDS_OUT).clip(0).reshape(-1, _BLOCK, _BLOCK)
    return np.asarray(np.square(excess) * _WINDOW)


def _grid_strengths(weights: NDArray[np.float32]) -> NDArray[np.float32]:
    """For each block, and each frequency down and across, how much of the weight is in step."""
    total = weights.sum(axis=(1, 2), keepdims=True) + 1e-6
    in_step, half = np.abs(rfft2(weights)) / total, _BLOCK // 2
    # Lines repeat in one direction, and a printer's screen at a slant. A grid does so in all four.
    slanted = np.minimum(in_step[:, :half], np.roll(in_step[:, ::-1], 1, axis=1)[:, :half])
    straight = np.minimum(in_step[:, :half, :1], in_step[:, :1])
    # A few specks are in step with any grid.
    chance = np.sqrt(np.square(weights).sum(axis=(1, 2), keepdims=True)) / total
    return np.asarray(np.minimum(slanted, straight) - 2 * chance, np.float32)
