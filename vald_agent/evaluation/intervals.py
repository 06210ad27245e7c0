"""Figures with their 95% intervals."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import binomtest

from vald_agent.result import Record

_RESAMPLES = 2000


class Estimate(Record):
    value: float
    low: float
    high: float
    n: int

    def __format__(self, spec: str) -> str:
        return f"{self.value:{spec}} ({self.low:{spec}} to {self.high:{spec}})"


def ratio(above: Sequence[float], below: Sequence[float]) -> Estimate:
    """A ratio of sums, by a bootstrap that keeps each picture's pair together."""
    top, bottom = np.asarray(above, float), np.asarray(below, float)
    picks = np.random.default_rng(0).integers(len(top), size=(_RESAMPLES, len(top)))
    low, high = np.quantile(top[picks].sum(axis=1) / bottom[picks].sum(axis=1), [0.025, 0.975])
    return Estimate(value=top.sum() / bottom.sum(), low=low, high=high, n=len(top))


def mean(values: Sequence[float]) -> Estimate:
    return ratio(values, [1] * len(values))


def share(hits: Sequence[bool]) -> Estimate:
    """Wilson's interval: a bootstrap would call 20 out of 20 certain."""
    low, high = binomtest(sum(hits), len(hits)).proportion_ci(method="wilson")
    return Estimate(value=sum(hits) / len(hits), low=low, high=high, n=len(hits))
