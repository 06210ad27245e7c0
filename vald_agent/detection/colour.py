"""The probe's second signal: an attack in colour leaves no region free of colour noise."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from vald_agent.models.protocols import Floats, Pixels
from vald_agent.result import Record

COLOUR_FLOOR = "colour_floor"
LEVELS = 4
GRID = 16
_QUIETEST = 0.05  # Grey pictures have no colour noise at all, and log 0 is undefined.
_SMALLEST_SPREAD = 0.1


class ColourScale(Record):
    """Where clean pictures' floors lie, level by level."""

    centre: list[float]
    spread: list[float]

    @classmethod
    def fit(cls, floors: ArrayLike) -> Self:
        # Only the upper side counts: grey pictures, far below, would inflate a deviation.
        centre, upper = np.quantile(np.asarray(floors), [0.5, 0.84], axis=0)
        spread = np.maximum(upper - centre, _SMALLEST_SPREAD)
        return cls(centre=centre.tolist(), spread=spread.tolist())

    def score(self, floors: Sequence[Floats]) -> float:
        """The largest z-score over tiles and levels."""
        return float(((np.asarray(floors) - self.centre) / self.spread).max())


def noise_floors(tile: Pixels) -> Floats:
    """For each level of a pyramid, the log of the colour detail in the quieter cells."""
    red, green, blue = np.moveaxis(tile, 2, 0).astype(np.float32, order="C")
    level = green - (red + blue) / 2
    floors = []
    for _ in range(LEVELS):
        height, width = (side // 2 * 2 for side in level.shape)
        corners = np.stack([level[y:height:2, x:width:2] for y in (0, 1) for x in (0, 1)])
        level = corners.mean(axis=0)
        floors.append(np.quantile(_cell_means(np.abs(corners - level).mean(axis=0)), 0.25))
    return np.array([np.log(floor + _QUIETEST) for floor in floors], np.float32)


def _cell_means(detail: Floats) -> Floats:
    rows, columns = (min(GRID, side) for side in detail.shape)
    height, width = detail.shape[0] // rows, detail.shape[1] // columns
    cells = detail[: rows * height, : columns * width].reshape(rows, height, columns, width)
    return np.asarray(cells.mean(axis=1).mean(axis=2))
