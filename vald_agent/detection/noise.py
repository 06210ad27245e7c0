"""The probe's second signal: some region of the picture carries an optimiser's noise."""

from typing import Any

import numpy as np
from scipy.special import expit

from vald_agent.detection.drift import CALIBRATION_DRAWS
from vald_agent.models.protocols import PatchEncoder, Pixels

NOISE = "attack_noise"
NET_VERSION = 1
_REGION = 7 / 16  # Of each side: wherever a quarter of the picture lies, one region fits inside.
_HANDICAP = 1.5  # The worst of many regions scores about this far above a clean picture's mean.
_LARGEST_OFFSET = 7


def noise_signal(
    encoder: PatchEncoder, tile: Pixels, random: np.random.Generator, threshold: float | None
) -> float:
    # A threshold set on one lucky draw would flag more than it promised.
    return max(attack_noise(tile, random) for _ in range(1 if threshold else CALIBRATION_DRAWS))


def attack_noise(tile: Pixels, random: np.random.Generator) -> float:
    """From 0 to 1."""
    from vald_agent.models.noise_net import load_noise_net

    return float(expit(log_odds(load_noise_net().cells(redrawn(tile, random)))))


def redrawn(tile: Any, random: np.random.Generator) -> Any:
    """Shifted and perhaps transposed, so that noise cannot be fitted to one pass of the network.

    Like `log_odds`, it takes arrays or tensors, so that the adaptive attack uses it too.
    """
    top, left = random.integers(_LARGEST_OFFSET, size=2, endpoint=True).tolist()
    return tile[top:, left:].swapaxes(0, random.integers(2))


def log_odds(cells: Any) -> Any:
    """The mean log-odds of the whole picture, or of its worst region if that stands out."""
    rows, columns = cells.shape
    height, width = (max(round(side * _REGION), 1) for side in cells.shape)
    bands = (cells[top : top + height].mean(0) for top in range(rows - height + 1))
    starts = range(columns - width + 1)
    worst = max(band[left : left + width].mean() for band in bands for left in starts)
    return max(cells.mean(), worst - _HANDICAP)
