"""What the probe's network and the restorer's share: loading, padding and changes of scale."""

from importlib.resources.abc import Traversable
from typing import TypeVar

import numpy as np
import torch
from safetensors.torch import load
from torch import Tensor, nn
from torch.nn.functional import conv2d, conv_transpose2d, pad

from vald_agent.hardware import choose_hardware

Net = TypeVar("Net", bound=nn.Module)

_LARGEST_KEPT = 31 * 2**20  # glibc's limit is 32 MB.


@torch.inference_mode(False)  # Attacks take gradients through the same weights.
def load_small_net(kind: type[Net], weights: Traversable) -> Net:
    """On the CPU, in the precision that is quickest there."""
    # Until glibc has seen a block this large freed, it hands each layer's output back to the
    # system. Faulting those pages in again takes twice as long as the arithmetic.
    np.empty(_LARGEST_KEPT, np.uint8)
    # Built without storage, so that no global random generator is drawn from.
    with torch.device("meta"):
        net = kind()
    net.load_state_dict(load(weights.read_bytes()), assign=True)
    net.to(choose_hardware("cpu", "auto").dtype).to(memory_format=torch.channels_last)
    return net.eval().requires_grad_(False)


def padded(pixels: Tensor, edges: tuple[int, int, int, int], *, mirrored: bool = False) -> Tensor:
    """By left, right, top and bottom. A negative edge cuts."""
    if pixels.is_floating_point():
        return pad(pixels, edges, "reflect" if mirrored else "replicate")
    # NumPy pads bytes in a tenth of the time.
    left, right, top, bottom = edges
    widths = np.maximum([(0, 0), (top, bottom), (left, right), (0, 0)], 0)
    levels = np.pad(pixels.permute(0, 2, 3, 1).numpy(), widths, "reflect" if mirrored else "edge")
    height, width = levels.shape[1:3]
    kept = levels[:, max(-top, 0) : height + min(bottom, 0), max(-left, 0) : width + min(right, 0)]
    return torch.from_numpy(kept).permute(0, 3, 1, 2)


# On so few planes, convolutions take a third of the time of pooling and interpolating.
def averaged(planes: Tensor, factor: int) -> Tensor:
    """The mean of each square of `factor` pixels."""
    return conv2d(planes, _for_each(planes, torch.full([factor], 1 / factor)), stride=factor)


def enlarged(planes: Tensor, factor: int) -> Tensor:
    """Bilinearly, by an even factor."""
    tent = 1 - (torch.arange(2 * factor) + 0.5 - factor).abs() / factor
    edged = pad(planes, (1, 1, 1, 1), "replicate")
    return conv_transpose2d(edged, _for_each(planes, tent), stride=factor, padding=3 * factor // 2)


def _for_each(planes: Tensor, taps: Tensor) -> Tensor:
    return torch.eye(planes.shape[1])[..., None, None] * taps.outer(taps)
