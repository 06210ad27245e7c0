"""Finding the attacked pictures in a sample that was meant to be clean."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

_FEWEST = 8  # Fewer have no quartiles to speak of.
_FAR_OUT = 3  # Tukey's outer fence, in spreads between the quartiles.


class Fence(NamedTuple):
    """A few attacks move the top scores, but no quartile."""

    spread_out: Callable[[list[float]], np.ndarray] = np.array
    """To the units in which scores spread evenly, and in which the bounds are given."""
    least: float = -np.inf
    most: float = np.inf

    def beyond(self, raw: list[float]) -> np.ndarray:
        scores = self.spread_out(raw)
        low, high = np.quantile(scores, [0.25, 0.75])
        fence = np.clip(high + _FAR_OUT * (high - low), self.least, self.most)
        # Never more than a quarter: a mostly suspicious sample is the recall check's to refuse.
        return np.asarray(scores > max(fence, high))


def outliers(sample: Mapping[str, Mapping[str, float]], fences: Mapping[str, Fence]) -> list[str]:
    """The pictures past any signal's fence."""
    if len(sample) < _FEWEST:
        return []
    past = [
        fence.beyond([each[name] for each in sample.values()]) for name, fence in fences.items()
    ]
    return [picture for picture, out in zip(sample, np.any(past, axis=0), strict=True) if out]
