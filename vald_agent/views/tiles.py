"""Working on a picture piece by piece, so that only its bytes grow with its size."""

import math
from collections.abc import Callable
from itertools import pairwise, product

import torch
from torch import Tensor

_LONGEST, _MARGIN, _UNIT = 720, 16, 8


def in_tiles(step: Callable[..., Tensor], pixels: Tensor, *halves: Tensor) -> Tensor:
    """`step` gets a tile, and the same part of each picture of half the size, as floats.

    Sides are multiples of 8. Tiles overlap and their margins are dropped, so that no seam shows.
    """
    done = torch.empty_like(pixels)
    for (top, bottom), (left, right) in product(*map(_spans, pixels.shape[2:])):
        y, x = max(top - _MARGIN, 0), max(left - _MARGIN, 0)
        rows, columns = slice(y, bottom + _MARGIN), slice(x, right + _MARGIN)
        parts = [pixels[..., rows, columns], *(h[..., _half(rows), _half(columns)] for h in halves)]
        tile = step(*(part.float() for part in parts))[
            ..., top - y : bottom - y, left - x : right - x
        ]
        # Writing into bytes rounds down.
        levels = tile if pixels.is_floating_point() else tile.add_(0.5)
        done[..., top:bottom, left:right] = levels.clamp_(0, 255)
    return done


def _spans(side: int) -> list[tuple[int, int]]:
    count = math.ceil(side / _LONGEST)
    return list(pairwise(side // _UNIT * n // count * _UNIT for n in range(count + 1)))


def _half(span: slice) -> slice:
    return slice(span.start // 2, span.stop // 2)
