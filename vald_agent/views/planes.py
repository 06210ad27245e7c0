"""Pixels as the denoiser reads them: brightness in full, and colour at half the resolution."""

from itertools import product

import torch
from torch import Tensor
from torch.nn.functional import conv2d, conv_transpose2d, pad

_TO_YCC = torch.tensor([[0.299, 0.587, 0.114], [-0.1687, -0.3313, 0.5], [0.5, -0.4187, -0.0813]])
_TO_RGB = _TO_YCC.inverse()
_CORNERS = torch.eye(4).reshape(4, 1, 2, 2)
_GREY = 128.0
_OFFSETS = torch.tensor([-_GREY] * 4 + [0.0] * 2)
# A pixel's bilinear share of the block before its own, of its own and of the one after.
_FIRST, _SECOND, _OWN = torch.tensor([[0.25, 0.75, 0], [0, 0.75, 0.25], [0, 1, 0]])
_SHARES = [
    *(torch.outer(*pair) for pair in product((_FIRST, _SECOND), repeat=2)),
    *[_OWN.outer(_OWN)] * 2,
]
_DOUBLE = _TO_YCC[[0, 0, 0, 0, 1, 2], :, None, None] * torch.stack(_SHARES)[:, None]


def _kernel(brightness: Tensor, colour: Tensor) -> Tensor:
    blocks = colour[..., None, None].expand(2, 3, 2, 2)
    return torch.cat([_CORNERS * brightness[:, None, None], blocks])


_SPLIT, _JOIN = _kernel(_TO_YCC[0], _TO_YCC[1:] / 4), _kernel(_TO_RGB[:, 0], _TO_RGB[:, 1:].T)


def to_planes(pixels: Tensor) -> Tensor:
    """From tiles × RGB × height × width, with even sides, in levels from 0 to 255."""
    return conv2d(pixels, _SPLIT, _OFFSETS, stride=2)


def doubled_planes(pixels: Tensor) -> Tensor:
    """The planes of these pixels at twice their size."""
    return conv2d(pad(pixels, (1, 1, 1, 1), "replicate"), _DOUBLE, _OFFSETS)


def to_pixels(planes: Tensor) -> Tensor:
    return conv_transpose2d(planes, _JOIN, torch.full([3], _GREY), stride=2)
