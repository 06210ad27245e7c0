"""How much noise each part of a picture gets."""

from collections.abc import Callable
from functools import reduce

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn.functional import avg_pool2d, max_pool2d, pad

NOISE = {"light": (15.0, 30.0), "firm": (26.0, 32.0), "firmest": (34.0, 40.0)}
"""Its standard deviation in levels of 255, in a photo with each of the `GRAINS`."""
ON_PRINT = {"light": 4.0, "firm": 10.0, "firmest": 14.0}

GRAINS = (1.5, 4.5)
"""That of a typical clean photo, and that of a very noisy one."""
SMOOTH_SHARE = 1 / 3
"""A picture's grain is the roughness that this share of it stays under."""

PATCH_SIDE = 4

_PATCHES = 1024
_FLAT = 8  # The most that a flat patch's levels differ by.
_BY_RANGE = ((48, 160), (0.4, 1))  # The share of the noise at two readings, and straight between.
# The shares of flat patches between which a picture turns into a page, and a part of it into print.
_PAGE, _PRINT = (0.35, 0.55), (0.02, 0.08)
_PART = 4  # In patches. A part is judged with its neighbours, five by five.


def noise_for(pixels: Tensor, strength: str, random: Generator) -> Tensor:
    """A coarse map over the picture, or one value.

    A grainy picture gets more, since an attack slips past the probe most easily as a camera's
    grain. A dark or hazy one gets less, and so does the print on a page or screen, which it would
    blur. An attack roughens what it touches, so to pass for print it must leave much of it alone.
    """
    patches = _patches(pixels[0].numpy(force=True), random)
    flat_share = (np.ptp(patches, axis=(2, 3)).max(axis=0) <= _FLAT).mean()
    grain = float(roughness(torch.from_numpy(patches).float()).quantile(SMOOTH_SHARE))
    full = float(np.interp(grain, GRAINS, NOISE[strength]))
    most = full * float(np.interp(np.ptp(patches, axis=(1, 2, 3)).max(), *_BY_RANGE))
    least = min(float(np.interp(flat_share, _PAGE, (full, ON_PRINT[strength]))), most)
    if least == most or min(pixels.shape[2:]) < PATCH_SIDE:
        return torch.full((1, 1, 1, 1), least)
    return least + (most - least) * _rough_parts(pixels.detach())


def roughness(patches: Tensor) -> Tensor:
    """In levels, for each of RGB × patches × side × side. Slopes and straight edges have none."""
    return (patches.diff(dim=2).diff(dim=3).square().mean((0, 2, 3)) + 1e-6).sqrt() / 2


def _rough_parts(pixels: Tensor) -> Tensor:
    """1 on a photo within a page, and 0 on print, which has flat paper between its lines."""
    rows, columns = (side // PATCH_SIDE for side in pixels.shape[2:])
    whole = pixels[0, :, : rows * PATCH_SIDE, : columns * PATCH_SIDE].permute(1, 2, 0)

    def extreme(pick: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        """Line against line, which takes a fifth of the time of `amax`."""
        lines = reduce(pick, whole.unflatten(0, (rows, PATCH_SIDE)).unbind(1))
        return torch.as_tensor(reduce(pick, lines.unflatten(1, (columns, PATCH_SIDE)).unbind(2)))

    flat = (extreme(torch.maximum) - extreme(torch.minimum)).amax(2) <= _FLAT
    parts = avg_pool2d(flat[None, None].float(), _PART, ceil_mode=True)
    nearby = avg_pool2d(pad(parts, [2] * 4, "replicate"), 5, stride=1)
    rough = ((_PRINT[1] - nearby) / (_PRINT[1] - _PRINT[0])).clamp(0, 1)
    return max_pool2d(rough, 5, stride=1, padding=2)  # Out to the photo's edge.


def _patches(pixels: np.ndarray, random: Generator) -> np.ndarray:
    """RGB × patches × side × side. Drawn afresh, so that an attack cannot flatten just these."""
    rows, columns = (
        (random.integers(side, size=(_PATCHES, 1)) + np.arange(PATCH_SIDE)).clip(max=side - 1)
        for side in pixels.shape[1:]
    )
    return np.asarray(pixels[:, rows[:, :, None], columns[:, None, :]])
