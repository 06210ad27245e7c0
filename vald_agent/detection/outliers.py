"""Finding the attacked pictures in a sample that was meant to be clean."""

from collections.abc import Mapping

import numpy as np
from scipy.special import logit

from vald_agent.detection.noise import NOISE

_FEWEST = 8  # Fewer have no quartiles to speak of.
_FAR_OUT = 3  # Tukey's outer fence, in spreads between the quartiles.
# The network's log-odds. Below the first no picture looks attacked, however even the others are.
# Above the second it does, however varied they are.
_NOISE_FENCE = (-1.0, 2.0)


def outliers(sample: Mapping[str, Mapping[str, float]]) -> list[str]:
    """The pictures past any signal's fence. A few attacks move the top scores, but no quartile."""
    if len(sample) < _FEWEST:
        return []
    beyond = np.zeros(len(sample), bool)
    for name in next(iter(sample.values())):
        scores = np.array([signals[name] for signals in sample.values()])
        beyond |= _beyond(logit(scores), *_NOISE_FENCE) if name == NOISE else _beyond(scores)
    return [picture for picture, is_beyond in zip(sample, beyond, strict=True) if is_beyond]


def _beyond(scores: np.ndarray, least: float = -np.inf, most: float = np.inf) -> np.ndarray:
    low, high = np.quantile(scores, [0.25, 0.75])
    # Never more than a quarter: a sample that is mostly suspicious is the recall check's to refuse.
    return np.asarray(scores > max(np.clip(high + _FAR_OUT * (high - low), least, most), high))
