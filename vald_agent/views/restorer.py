"""A random copy of a picture that keeps its size, geometry and print, and loses faint changes."""

import math

import numpy as np
import torch
from numpy.random import Generator
from PIL import Image
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate, pad

from vald_agent.views.denoising import denoise
from vald_agent.views.network import load_denoiser

NOISE = {"light": 24.0, "firm": 34.0, "firmest": 46.0}
"""The standard deviation of the noise at each strength, in levels of 255."""

_COARSEST = 720  # Halving stops here, near the size that models read a whole picture at.
_LARGEST_DENOISED = 2_100_000  # In pixels. The network would take too long on a finer scale.
_MOVE, _MOVE_SHARE = 2, 0.004
_FULL_CONTRAST = 160  # In levels. A picture with a narrower range gets less noise, in proportion.
_LEAST_SHARE = 0.3


@torch.inference_mode()
def restore_image(
    image: Image.Image, size: tuple[int, int], strength: str, random: Generator
) -> Image.Image:
    # Whole factors first, so that a huge picture is never copied at its own size.
    factor = max(max(image.size) // (2 * max(size)), 1)
    levels = torch.from_numpy(np.array(image.reduce(factor) if factor > 1 else image))
    pixels = levels[None].permute(0, 3, 1, 2)
    if size != image.size:
        pixels = interpolate(pixels, size[::-1], mode="bicubic", antialias=True)
    restored = restore(pixels, strength, random).add_(0.5).clamp_(0, 255).to(torch.uint8)
    return Image.fromarray(restored[0].permute(1, 2, 0).contiguous().numpy())


def restore(pixels: Tensor, strength: str, random: Generator) -> Tensor:
    """On 1 × RGB × height × width, in levels. Gradients flow, for attacks."""
    moved = _moved(pixels, random).float()
    return _across_scales(moved, NOISE[strength] * _contrast_share(moved), random)


def _moved(pixels: Tensor, random: Generator) -> Tensor:
    """A shift in whole pixels blurs nothing, and an attack cannot know where its patches fall."""
    height, width = pixels.shape[2:]
    # The shift repeats one edge and drops the other, which a thin picture cannot afford.
    reach = min(max(_MOVE, _MOVE_SHARE * max(height, width)), min(height, width) / 32)
    steps = range(-int(reach), int(reach) + 1)
    ring = [(x, y) for x in steps for y in steps if 0.65 * reach <= math.hypot(x, y) <= reach]
    if not ring:
        return pixels
    x, y = ring[random.integers(len(ring))]
    return pad(pixels, (x, -x, y, -y), "replicate")


def _contrast_share(pixels: Tensor) -> Tensor:
    """Full noise would wipe out a dark or hazy picture."""
    step = max(min(pixels.shape[2:]) // 96, 1)
    sample = pixels[..., ::step, ::step].flatten(2)
    span = (sample.amax(2) - sample.amin(2)).max()
    return (span / _FULL_CONTRAST).clamp(_LEAST_SHARE, 1)


def _across_scales(pixels: Tensor, noise: Tensor, random: Generator) -> Tensor:
    """Coarse scales first: an attack that was enlarged lives there."""
    height, width = pixels.shape[2:]
    if max(height, width) > _COARSEST:
        coarse = _halved(pixels)
        restored = _across_scales(coarse, noise, random)
        if height * width > _LARGEST_DENOISED:
            return _doubled(restored, pixels).add_(_strong_detail(pixels, noise))
        pixels = pixels + _doubled(restored - coarse, pixels)
    return denoise(pixels, noise, load_denoiser(), random)


def _strong_detail(pixels: Tensor, noise: Tensor) -> Tensor:
    """The brightness that halving loses, where it stands out as an edge does."""
    grey = (pixels.permute(0, 2, 3, 1) @ torch.tensor([0.299, 0.587, 0.114]))[:, None]
    detail = grey - _doubled(_halved(grey), grey)
    energy = avg_pool2d(_halved(detail.square()), 3, stride=1, padding=1)
    kept = (1 - (noise / 5).square() / energy.clamp_min(1e-3)).clamp_min(0)
    return detail * _doubled(kept, grey)


def _halved(pixels: Tensor) -> Tensor:
    return avg_pool2d(pixels, 2, ceil_mode=True)


def _doubled(pixels: Tensor, like: Tensor) -> Tensor:
    height, width = like.shape[2:]
    return interpolate(pixels, scale_factor=2, mode="bilinear")[..., :height, :width]
