"""Where a picture was tampered with, pixel by pixel."""

from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from scipy.ndimage import binary_propagation
from torch.nn.functional import interpolate

from vald_agent.detection.cells import FIXED_DRAWS, Draw, cell_odds
from vald_agent.detection.noise import NOISE
from vald_agent.detection.scales import Scale, scales
from vald_agent.models.noise_net import CELL, load_noise_net
from vald_agent.models.protocols import Floats
from vald_agent.result import Score

_GRAIN = 4  # The pixels of a scale that each point of the map spans.
_LIKELY, _SURE = 0.0, 4.0  # In log-odds.


def flagged_regions(image: Image.Image, scores: Sequence[Score]) -> Image.Image:
    """A mask of the picture's size, which is white where a signal found something."""
    mask = Image.new("1", image.size)
    for score in scores:
        if score.flagged and score.name == NOISE:
            mask.paste(1, mask=_noisy_parts(image, score))
        elif score.flagged:
            mask.paste(1, score.region or (0, 0, *image.size))
    return mask


def _noisy_parts(image: Image.Image, score: Score) -> Image.Image:
    """The likely parts that touch the flagged rectangle or a sure part. Others are mere texture."""
    scale = min(scales(image), key=lambda scale: abs(1 / scale.step - (score.scale or 1)))
    odds, span = np.mean([_odds(scale, draw) for draw in FIXED_DRAWS], axis=0), scale.step * _GRAIN
    left, top, right, bottom = np.divide(score.region or (0, 0, *image.size), span).astype(int)
    seeds = odds > _SURE
    seeds[top:bottom, left:right] = True
    found = binary_propagation(seeds & (odds > _LIKELY), mask=odds > _LIKELY)
    return Image.fromarray(found).resize(image.size, Image.Resampling.NEAREST)


@torch.inference_mode()
def _odds(scale: Scale, draw: Draw) -> Floats:
    cells = cell_odds(load_noise_net(), torch.from_numpy(scale.pixels), draw)
    points = interpolate(cells[None, None], scale_factor=CELL // _GRAIN, mode="bilinear")[0, 0]
    rows, columns = (side // _GRAIN for side in scale.pixels.shape[:2])
    return np.asarray(points[draw.top // _GRAIN :, draw.left // _GRAIN :][:rows, :columns])
