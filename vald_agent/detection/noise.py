"""The probe's main signal: at some scale, some region carries an optimiser's noise."""

from typing import TYPE_CHECKING

import numpy as np
from PIL import Image
from scipy.special import expit, logit

from vald_agent.detection.scales import Scale, scales
from vald_agent.result import Score

if TYPE_CHECKING:
    from vald_agent.detection.cells import Draw

NOISE = "attack_noise"
NET_VERSION = 2
"""Rises when the weights or the way they are read change, since thresholds depend on both."""
_DOUBT = 1.0  # In log-odds: several times what one draw strays from the mean.


def attack_noise(image: Image.Image, random: np.random.Generator, threshold: float | None) -> Score:
    """From 0 to 1.

    One random draw settles a plain case. Near the threshold, a fixed set of draws decides, so that
    a picture gets the same verdict every time.
    """
    from vald_agent.detection.cells import FIXED_DRAWS, Draw

    def settled(scale: Scale) -> Score:
        if threshold is not None:
            first = _read(image, scale, Draw.random(random))
            if abs(logit(first.value) - logit(threshold)) > _DOUBT:
                return first
        scores = [_read(image, scale, draw) for draw in FIXED_DRAWS]
        mean = expit(logit([score.value for score in scores]).mean())
        return max(scores, key=lambda score: score.value).replace(value=float(mean))

    return max(map(settled, scales(image)), key=lambda score: score.value)


def _read(image: Image.Image, scale: Scale, draw: "Draw") -> Score:
    import torch

    from vald_agent.detection.cells import cell_odds, worst_rectangle
    from vald_agent.models.noise_net import CELL, load_noise_net

    with torch.inference_mode():
        worst = worst_rectangle(cell_odds(load_noise_net(), torch.from_numpy(scale.pixels), draw))
    corners = np.array([worst.columns, worst.rows]).T * CELL - (draw.left, draw.top)
    left, top, right, bottom = (corners * scale.step).clip(0, image.size).ravel().tolist()
    return Score(
        name=NOISE,
        value=float(expit(float(worst.odds))),
        threshold=None,
        scale=1 / scale.step,
        region=(left, top, right, bottom),
    )
