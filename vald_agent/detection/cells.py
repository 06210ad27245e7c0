"""The network's verdict on each cell of one scale, and the rectangle in which it is worst.

All of it has a gradient, so that the adaptive attack aims at these very formulas.
"""

from functools import lru_cache
from typing import NamedTuple

import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn.functional import pad

from vald_agent.models.noise_net import CELL, NoiseNet
from vald_agent.small_nets import padded

_TILE = 768
_SUREST = 6.0  # In log-odds. A few cells cannot outvote all the others.
_FEWEST_CELLS = 12
# A rectangle stands out by chance the sooner, the fewer its cells and the more like it there are.
_FOR_FEW_CELLS, _FOR_MANY_PLACES = 9.0, 0.4


class Draw(NamedTuple):
    """Where the cells fall, and which way up, so that noise cannot be fitted to one pass."""

    top: int = 0
    left: int = 0
    transposed: bool = False

    @classmethod
    def random(cls, random: Generator) -> "Draw":
        top, left = random.integers(CELL, size=2).tolist()
        return cls(top, left, bool(random.integers(2)))


FIXED_DRAWS = (Draw(0, 0), Draw(5, 10, True), Draw(10, 15), Draw(15, 5, True))


class Rectangle(NamedTuple):
    odds: Tensor
    rows: tuple[int, int]
    columns: tuple[int, int]


def cell_odds(net: NoiseNet, pixels: Tensor, draw: Draw = FIXED_DRAWS[0]) -> Tensor:
    """Rows × columns of log-odds, for height × width × RGB in levels."""
    height, width = pixels.shape[:2]
    edges = (draw.left, -(width + draw.left) % CELL, draw.top, -(height + draw.top) % CELL)
    whole = padded(pixels[None].permute(0, 3, 1, 2), edges, mirrored=True)

    def read(tile: Tensor) -> Tensor:
        turned = tile.mT if draw.transposed else tile
        cells = net.forward(turned.contiguous(memory_format=torch.channels_last).float())[0]
        return cells.T if draw.transposed else cells

    # In tiles, so that memory is flat. The network learned on small ones, and needs no margin.
    bands = (band.split(_TILE, dim=3) for band in whole.split(_TILE, dim=2))
    return torch.cat([torch.cat([read(tile) for tile in band], dim=1) for band in bands])


def worst_rectangle(cells: Tensor) -> Rectangle:
    """By mean log-odds, less a handicap for being small."""
    sums = pad(cells.clamp(-_SUREST, _SUREST).cumsum(0).cumsum(1), (1, 0, 1, 0))
    (tops, bottoms), (lefts, rights) = map(_spans, cells.shape)
    bands = sums[bottoms] - sums[tops]
    counts = torch.outer(bottoms - tops, rights - lefts)
    handicap = _FOR_FEW_CELLS * counts.rsqrt() + _FOR_MANY_PLACES * (cells.numel() / counts).log()
    odds = (bands[:, rights] - bands[:, lefts]) / counts - handicap
    odds = odds.masked_fill(counts < min(_FEWEST_CELLS, cells.numel()), -torch.inf)
    row, column = divmod(int(odds.argmax()), len(lefts))
    rows, columns = (int(tops[row]), int(bottoms[row])), (int(lefts[column]), int(rights[column]))
    return Rectangle(odds[row, column], rows, columns)


@lru_cache(256)
@torch.inference_mode(False)  # Attacks take gradients through the same spans.
def _spans(side: int) -> tuple[Tensor, Tensor]:
    """The starts and ends of spans of many lengths. The longer they are, the further apart."""
    lengths = {min(round(1.5**power), side) for power in range(20)}
    spans = {
        (start, start + length)
        for length in lengths
        for start in [*range(0, side - length, max(length // 4, 1)), side - length]
    }
    starts, ends = torch.tensor(sorted(spans)).T
    return starts, ends
