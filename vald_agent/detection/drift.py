"""The probe's first signal: JPEG pushes an attacked picture's early features all one way."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from vald_agent.images.export import jpeg_copy
from vald_agent.models.protocols import PatchEncoder, Pixels

DRIFT = "encoder_drift"
LAYERS = 3
GRID = 6
JPEG_QUALITY = 60
# One draw of patches can be a fifth off, so drawing goes on while the verdict is in doubt. Below
# the threshold the band is narrower, because clean pictures crowd there and would pay for it.
_DOUBT_BELOW, _DOUBT_ABOVE = 0.1, 0.2
_MOST_DRAWS = 6
CALIBRATION_DRAWS = 3


def encoder_drift(
    encoder: PatchEncoder, tile: Pixels, random: np.random.Generator, threshold: float | None
) -> float:
    copies = (tile, np.asarray(jpeg_copy(Image.fromarray(tile), JPEG_QUALITY)))
    size = encoder.patch_size
    grid = (tile.shape[0] // size, tile.shape[1] // size)

    def draw() -> float:
        places = draw_places(grid, random)
        patches = [[copy[y : y + size, x : x + size] for y, x in places * size] for copy in copies]
        return float(shared_shift(encoder.encode_patches(np.array(patches), places, grid)))

    draws = [draw() for _ in range(1 if threshold else CALIBRATION_DRAWS)]
    while threshold and len(draws) < _MOST_DRAWS:
        if not -_DOUBT_BELOW < (np.mean(draws) / threshold - 1) * len(draws) ** 0.5 < _DOUBT_ABOVE:
            break
        draws.append(draw())
    return float(np.mean(draws))


def draw_places(grid: tuple[int, int], random: np.random.Generator) -> NDArray[np.intp]:
    """The row and column of one random patch from each cell of a coarser grid."""
    cells = np.indices((GRID, GRID)).reshape(2, -1).T
    return np.asarray((cells + random.random(cells.shape)) / GRID * grid, np.intp)


def shared_shift(features: Any) -> Any:
    """How far the mean of the unit tokens moves, for features of 2 copies × patches × width.

    Losing honest detail moves each token its own way, which the mean cancels. This takes arrays or
    tensors, so that the adaptive attack aims at this very formula.
    """
    original, compressed = features / (features**2).sum(-1)[..., None] ** 0.5
    return ((original - compressed).mean(0) ** 2).sum() ** 0.5
