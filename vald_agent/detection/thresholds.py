"""Thresholds from the scores of clean pictures, and how far such a sample can be trusted."""

import math
from collections.abc import Sequence

from scipy.stats import beta


def threshold(scores: Sequence[float], rate: float) -> float:
    """The score that a new clean picture exceeds with a chance of at most `rate`.

    A sample too small for that gives its largest score.
    """
    return sorted(scores)[-_rank_from_top(len(scores), rate)]


def supported_rate(pictures: int, rate: float, signals: int) -> tuple[float, float]:
    """A 95% interval for the true rate, when `signals` share `rate` and flag different pictures.

    The share of a distribution above the r-th largest of n draws is Beta(r, n + 1 − r).
    """
    rank = min(signals * _rank_from_top(pictures, rate / signals), pictures)
    low, high = beta.interval(0.95, rank, pictures + 1 - rank)
    return float(low), float(high)


def _rank_from_top(pictures: int, rate: float) -> int:
    return min(max(math.floor(rate * (pictures + 1) + 1e-9), 1), pictures)
