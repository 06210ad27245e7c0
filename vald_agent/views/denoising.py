"""Restoring one scale of a picture: drown faint changes in noise, then take the noise away."""

from statistics import NormalDist

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate, pad

from vald_agent.small_nets import averaged
from vald_agent.views.network import STRIDE, Denoiser

_COLOUR_SHARE = 0.6  # Of the noise in brightness.
_FAINT_SHARE = 0.2  # Of the noise.
_NOISE_PER_CONTRAST = 6.0
_ROUNDING = 0.02  # What float32 can leave of a flat area's variance.
_QUANTILES = np.array([NormalDist().inv_cdf((n + 0.5) / 256) for n in range(256)], np.float32)


def denoise(planes: Tensor, noise: Tensor, net: Denoiser, random: Generator) -> Tensor:
    """`noise` is a standard deviation in levels, for each tile or for each block of it."""
    level = _level(planes, noise)
    return net.forward(torch.addcmul(planes, _unit_noise(planes, random), level), level)


def strong_detail(detail: Tensor, noise: Tensor) -> Tensor:
    """Keeps detail only where it stands out as an edge does. Far quicker than the network."""
    energy = avg_pool2d(detail.square().mean(1, keepdim=True), 3, stride=1, padding=1)
    return detail * (1 - (_FAINT_SHARE * noise).square() / energy.clamp_min(1e-3)).clamp_min(0)


def _level(planes: Tensor, noise: Tensor) -> Tensor:
    """A flat area holds no attack, so it gets no noise and stays flat.

    An attack makes contrast of its own, and so brings on noise several times as strong as itself.
    """

    def nearby(values: Tensor) -> Tensor:
        cells = averaged(values, STRIDE)
        return avg_pool2d(pad(cells, (1, 1, 1, 1), "replicate"), 3, stride=1)

    variance = (nearby(planes.square()) - nearby(planes).square() - _ROUNDING).clamp_min(1e-5)
    contrast = (variance[:, :4].mean(1, keepdim=True) + variance[:, 4:].sum(1, keepdim=True)).sqrt()
    level = torch.minimum(_NOISE_PER_CONTRAST * contrast, noise[..., ::STRIDE, ::STRIDE])
    return interpolate(level, scale_factor=STRIDE, mode="bilinear")


def _unit_noise(planes: Tensor, random: Generator) -> Tensor:
    count, depth, height, width = planes.shape
    # Looking up random bytes takes a fifth of the time of drawing normal numbers.
    draws = np.frombuffer(random.bytes(planes.numel()), np.uint8)
    noise = torch.from_numpy(_QUANTILES.take(draws)).view(count, height, width, depth)
    return noise.mul_(torch.tensor([1.0] * 4 + [_COLOUR_SHARE] * 2)).permute(0, 3, 1, 2)
