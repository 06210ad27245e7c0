"""The probe's first signal: JPEG moves an attacked picture's early features a long way."""

import numpy as np
from PIL import Image

from vald_agent.detection.consistency import cosine
from vald_agent.images.export import jpeg_copy
from vald_agent.models.protocols import PatchEncoder, Pixels

DRIFT = "encoder_drift"
LAYERS = 2
GRID = 8
JPEG_QUALITY = 30
_OFFSET = 0.01  # Flat patches do not drift at all, and would pull a geometric mean to zero.
_CONTRAST_POWER = 0.25  # Clean grass and gravel drift too, so busy patches count for less.


def encoder_drift(encoder: PatchEncoder, tile: Pixels, random: np.random.Generator) -> float:
    """Typical cosine distance, over one random patch from each cell of a grid.

    The mean is geometric: an attack moves every patch, a clean picture's fine detail only a few.
    """
    size = encoder.patch_size
    compressed = np.asarray(jpeg_copy(Image.fromarray(tile), JPEG_QUALITY))
    grid = (tile.shape[0] // size, tile.shape[1] // size)
    cells = np.indices((GRID, GRID)).reshape(2, -1).T
    places = ((cells + random.random(cells.shape)) / GRID * grid).astype(np.intp)
    patches = np.array(
        [
            [copy[y : y + size, x : x + size] for y, x in places * size]
            for copy in (tile, compressed)
        ]
    )
    original, copy = encoder.encode_patches(patches, places, grid)
    contrast = patches[1].mean(axis=-1).std(axis=(1, 2))
    drift = (1 - cosine(original, copy) + _OFFSET) / (1 + contrast) ** _CONTRAST_POWER
    return float(np.exp(np.log(drift).mean()))
