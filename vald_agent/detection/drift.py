"""The probe's first signal: JPEG moves an attacked picture's early features a long way."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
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
# One draw of patches is off by about 12%, so a score this near the threshold gets more.
_DRAWS = 4
_BORDERLINE = (0.75, 1.6)


def encoder_drift(
    encoder: PatchEncoder, tile: Pixels, random: np.random.Generator, threshold: float | None
) -> float:
    """Typical cosine distance between the tile's patches and those of its JPEG copy.

    The mean is geometric: an attack moves every patch, a clean picture's fine detail only a few.
    """
    copies = (tile, np.asarray(jpeg_copy(Image.fromarray(tile), JPEG_QUALITY)))
    draws = [_log_drift(encoder, copies, random)]
    if threshold is None or _BORDERLINE[0] < np.exp(draws[0]) / threshold < _BORDERLINE[1]:
        draws += [_log_drift(encoder, copies, random) for _ in range(_DRAWS - 1)]
    return float(np.exp(np.mean(draws)))


def draw_places(grid: tuple[int, int], random: np.random.Generator) -> NDArray[np.intp]:
    """The row and column of one random patch from each cell of a coarser grid."""
    cells = np.indices((GRID, GRID)).reshape(2, -1).T
    return np.asarray((cells + random.random(cells.shape)) / GRID * grid, np.intp)


def patch_drift(similarity: Any, contrast: Any) -> Any:
    """Takes arrays or tensors, so that the adaptive attack aims at this very formula."""
    return (1 - similarity + _OFFSET) / (1 + contrast) ** _CONTRAST_POWER


def _log_drift(
    encoder: PatchEncoder, copies: tuple[Pixels, Pixels], random: np.random.Generator
) -> float:
    size = encoder.patch_size
    grid = (copies[0].shape[0] // size, copies[0].shape[1] // size)
    places = draw_places(grid, random)
    patches = np.array([[c[y : y + size, x : x + size] for y, x in places * size] for c in copies])
    original, compressed = encoder.encode_patches(patches, places, grid)
    contrast = patches[1].mean(axis=-1).std(axis=(1, 2))
    return float(np.log(patch_drift(cosine(original, compressed), contrast)).mean())
