"""An attacker who spends the whole budget on getting past the probe, and none on the views."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import torch
from numpy.random import Generator
from PIL import Image
from scipy.special import logit
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

from vald_agent.detection.cells import Draw, cell_odds, worst_rectangle
from vald_agent.detection.early import Probe
from vald_agent.detection.noise import NOISE
from vald_agent.detection.scales import scales
from vald_agent.evaluation.attacks.budget import Search, straight_through, to_image
from vald_agent.evaluation.attacks.encoders import AttackEncoder
from vald_agent.evaluation.attacks.mf_ii import matching
from vald_agent.models.noise_net import NoiseNet, load_noise_net
from vald_agent.parts import Parts

Penalty = Callable[[Tensor, Generator], Iterator[Tensor]]
"""Terms that keep these pixels from being flagged."""

# In log-odds: room under the threshold for the probe's own draws, and for the attack's last step.
_MARGIN = 1.5
_DRAWS = 2


def evasive(
    image: Image.Image,
    *,
    target: Image.Image,
    encoders: Sequence[AttackEncoder],
    penalty: Penalty | None,
    search: Search,
) -> Image.Image:
    random = search.random()
    match = matching(target.resize(image.size), encoders)

    def loss(pixels: Tensor) -> Iterator[Tensor]:
        yield from match(pixels)
        if penalty:
            yield from penalty(pixels, random)

    return search.minimise(loss, image)


def probe_penalty(defence: Parts) -> Penalty | None:
    if not isinstance(probe := defence.detector, Probe):
        return None
    return partial(noise_penalty, load_noise_net(), probe.calibration.limits[NOISE].threshold)


def noise_penalty(
    net: NoiseNet, threshold: float, pixels: Tensor, random: Generator
) -> Iterator[Tensor]:
    """A term for each scale that is near the threshold or over it."""
    ceiling = float(logit(threshold)) - _MARGIN
    for _, exact in scales(to_image(pixels)):
        smooth = 255 * adaptive_avg_pool2d(pixels, exact.shape[:2]).permute(1, 2, 0)
        levels = straight_through(torch.from_numpy(exact).float(), smooth)
        cells = torch.stack(
            [
                (odds - ceiling).relu().mean() * (worst_rectangle(odds).odds > ceiling)
                for odds in (cell_odds(net, levels, Draw.random(random)) for _ in range(_DRAWS))
            ]
        )
        if cells.any():
            yield cells.mean()
