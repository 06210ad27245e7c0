"""A random copy of a picture that keeps its size, geometry and print, and loses faint changes."""

import math

import numpy as np
import torch
from numpy.random import Generator
from PIL import Image
from torch import Tensor
from torch.nn.functional import interpolate

from vald_agent.small_nets import padded
from vald_agent.views.denoising import denoise, strong_detail
from vald_agent.views.network import STRIDE, load_denoiser
from vald_agent.views.planes import doubled_planes, to_pixels, to_planes
from vald_agent.views.strength import noise_for
from vald_agent.views.tiles import in_tiles

_COARSEST = 720  # Halving stops here, near the size that models read a whole picture at.
_LARGEST_DENOISED = 2_200_000  # In pixels. The network would take too long on a finer scale.
_MOVE, _MOVE_SHARE = 2, 0.004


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
    restored = restore(pixels, strength, random)
    return Image.fromarray(restored[0].permute(1, 2, 0).contiguous().numpy())


def restore(pixels: Tensor, strength: str, random: Generator) -> Tensor:
    """On 1 × RGB × height × width, in levels. Bytes give bytes, and floats have a gradient."""
    height, width = pixels.shape[2:]
    halvings = max(math.ceil(math.log2(max(height, width) / _COARSEST)), 0)
    x, y, unit = *_shift(width, height, random), 2 * STRIDE * 2**halvings
    shifted = padded(pixels, (x, -width % unit - x, y, -height % unit - y))
    noise = noise_for(shifted, strength, random)
    return _across_scales(shifted, halvings, noise, random)[..., :height, :width]


def _shift(width: int, height: int, random: Generator) -> tuple[int, int]:
    """A shift in whole pixels blurs nothing, and an attack cannot know where its patches fall."""
    # The shift repeats one edge and drops the other, which a thin picture cannot afford.
    reach = min(max(_MOVE, _MOVE_SHARE * max(height, width)), min(height, width) / 32)
    steps = range(-int(reach), int(reach) + 1)
    ring = [(x, y) for x in steps for y in steps if 0.65 * reach <= math.hypot(x, y) <= reach]
    return ring[random.integers(len(ring))] if ring else (0, 0)


def _across_scales(pixels: Tensor, halvings: int, noise: Tensor, random: Generator) -> Tensor:
    """Coarse scales first: an attack that was enlarged lives there."""

    def denoised(planes: Tensor, noise: Tensor) -> Tensor:
        return to_pixels(denoise(planes, noise, load_denoiser(), random))

    def refined(tile: Tensor, noise: Tensor, half: Tensor, restored_half: Tensor) -> Tensor:
        # The coarser scale kept half its resolution in colour, so the rest is detail of this one.
        coarse = doubled_planes(to_pixels(to_planes(half)))
        detail = to_planes(tile) - coarse
        # A larger change is no attack's undoing, but a small bright mark that the scale lost.
        base = coarse + (doubled_planes(restored_half) - coarse).clamp(-noise, noise)
        if pixels[0, 0].numel() > _LARGEST_DENOISED:
            return to_pixels(base + strong_detail(detail, noise))
        return denoised(base + detail, noise)

    by_block = interpolate(noise, [side // 2 for side in pixels.shape[2:]], mode="bilinear")
    if not halvings:
        return in_tiles(lambda tile, noise: denoised(to_planes(tile), noise), pixels, by_block)
    half = interpolate(pixels, scale_factor=0.5, mode="bilinear")
    restored_half = _across_scales(half, halvings - 1, noise, random)
    return in_tiles(refined, pixels, by_block, half, restored_half)
