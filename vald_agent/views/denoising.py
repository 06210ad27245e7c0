"""Restoring one scale of a picture: drown faint changes in noise, then take the noise away."""

from collections.abc import Callable
from statistics import NormalDist

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate, pad

from vald_agent.views.network import STRIDE, Denoiser
from vald_agent.views.planes import to_pixels, to_planes

_COLOUR_SHARE = 0.6  # Of the noise in brightness.
_NOISE_PER_CONTRAST = 6.0
_ROUNDING = 0.02  # What float32 can leave of a flat area's variance.
_TILE, _MARGIN = 768, 24
_QUANTILES = np.array([NormalDist().inv_cdf((n + 0.5) / 256) for n in range(256)], np.float32)


def denoise(pixels: Tensor, noise: float | Tensor, net: Denoiser, random: Generator) -> Tensor:
    """On pictures × RGB × height × width, in levels. `noise` is a standard deviation."""
    height, width = pixels.shape[2:]
    right, bottom = -width % (2 * STRIDE), -height % (2 * STRIDE)
    planes = to_planes(
        pad(pixels, (0, right, 0, bottom), "replicate") if right or bottom else pixels
    )
    level = _level(planes, noise)
    noisy = torch.addcmul(planes, _unit_noise(planes, random), level)
    return to_pixels(_in_tiles(net, noisy, level))[..., :height, :width]


def _level(planes: Tensor, noise: float | Tensor) -> Tensor:
    """A flat area holds no attack, so it gets no noise and stays flat.

    An attack makes contrast of its own, and so brings on noise several times as strong as itself.
    """

    def nearby(values: Tensor) -> Tensor:
        cells = avg_pool2d(values, STRIDE)
        return avg_pool2d(pad(cells, (1, 1, 1, 1), "replicate"), 3, stride=1)

    variance = (nearby(planes.square()) - nearby(planes).square() - _ROUNDING).clamp_min(1e-5)
    contrast = (variance[:, :4].mean(1, keepdim=True) + variance[:, 4:].sum(1, keepdim=True)).sqrt()
    level = torch.minimum(_NOISE_PER_CONTRAST * contrast, torch.as_tensor(noise))
    return interpolate(level, scale_factor=STRIDE, mode="bilinear")


def _unit_noise(planes: Tensor, random: Generator) -> Tensor:
    count, depth, height, width = planes.shape
    # Looking up random bytes takes a fifth of the time of drawing normal numbers.
    draws = np.frombuffer(random.bytes(planes.numel()), np.uint8)
    noise = torch.from_numpy(_QUANTILES.take(draws)).view(count, height, width, depth)
    return noise.mul_(torch.tensor([1.0] * 4 + [_COLOUR_SHARE] * 2)).permute(0, 3, 1, 2)


def _in_tiles(net: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
    """The network's memory is that of one tile. Margins are dropped, so that no seam shows."""
    tile, margin = _TILE // 2, _MARGIN // 2
    height, width = inputs[0].shape[2:]

    def run(top: int, left: int) -> Tensor:
        above, before = min(top, margin), min(left, margin)
        rows = slice(top - above, top + tile + margin)
        columns = slice(left - before, left + tile + margin)
        done = net(*(each[..., rows, columns] for each in inputs))
        return done[..., above : above + tile, before : before + tile]

    bands = [[run(top, left) for left in range(0, width, tile)] for top in range(0, height, tile)]
    return torch.cat([torch.cat(band, dim=3) for band in bands], dim=2)
