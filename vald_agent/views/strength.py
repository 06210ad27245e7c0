"""How much noise a picture gets."""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

NOISE = {"light": 15.0, "firm": 26.0, "firmest": 36.0}
"""Its standard deviation in an ordinary photo, in levels of 255."""

_PATCHES, _SIDE = 1024, 4
_FLAT = 8  # The most that a flat patch's levels differ by.
# Each gives the share of the noise at two readings, and runs straight between them.
_BY_RANGE = ((48, 160), (0.4, 1))
_BY_FLAT_SHARE = ((0.35, 0.55), (1, 0.4))


def noise_for(pixels: Tensor, strength: str, random: Generator) -> Tensor:
    """Less for a dark or hazy picture, and for a page or screen, whose small print it would blur.

    An attack roughens what it touches, so to pass for a page it must leave much of it alone.
    """
    patches = _patches(pixels[0].numpy(force=True), random)
    flat_share = (np.ptp(patches, axis=(2, 3)).max(axis=0) <= _FLAT).mean()
    span = np.ptp(patches, axis=(1, 2, 3)).max()
    share = min(np.interp(span, *_BY_RANGE), np.interp(flat_share, *_BY_FLAT_SHARE))
    return torch.tensor(NOISE[strength] * float(share))


def _patches(pixels: np.ndarray, random: Generator) -> np.ndarray:
    """RGB × patches × side × side. Drawn afresh, so that an attack cannot flatten just these."""
    rows, columns = (
        (random.integers(side, size=(_PATCHES, 1)) + np.arange(_SIDE)).clip(max=side - 1)
        for side in pixels.shape[1:]
    )
    return np.asarray(pixels[:, rows[:, :, None], columns[:, None, :]])
