"""A small network that tells an optimiser's noise from grain, texture and print.

`training/train.py` makes its weights.
"""

from functools import cache
from importlib.resources import files
from itertools import pairwise

import numpy as np
import torch
from safetensors.torch import load
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, conv2d, interpolate, softsign

from vald_agent.models.protocols import Floats, Pixels

WEIGHTS = files("vald_agent.calibrations") / "noise-net.safetensors"
# Brightness, then two colour differences, scaled up because photos have so little of them.
_OPPONENT = torch.tensor([[1 / 3, 1 / 3, 1 / 3], [-1, 2, -1], [1.5, 0, -1.5]])[..., None, None]
_FAINT = 10  # In levels of 255. Stronger detail is compressed, so that edges do not drown noise.
_WIDTHS = (16, 24, 32)


class NoiseNet(nn.Module):
    """Reads a picture's detail at three scales, the finest first."""

    def __init__(self) -> None:
        super().__init__()
        self.scales = nn.ModuleList(
            _halving(narrow + 3, wide) for narrow, wide in pairwise((0, *_WIDTHS))
        )
        self.judge = nn.Sequential(
            _halving(_WIDTHS[-1], 48),
            nn.AvgPool2d(2, ceil_mode=True),
            nn.Conv2d(48, 48, 1),
            nn.ReLU(),
            nn.Conv2d(48, 1, 1),
        )

    def forward(self, levels: Tensor) -> Tensor:
        """The log-odds of an attack in each 32 px cell, for tiles × RGB × height × width."""
        height, width = (side // 8 * 8 for side in levels.shape[2:])
        fine = conv2d(levels[..., :height, :width], _OPPONENT / _FAINT)
        found: list[Tensor] = []
        for scale in self.scales:
            coarse = avg_pool2d(fine, 2)
            detail = fine - interpolate(coarse, scale_factor=2, mode="bilinear")
            fine, found = coarse, [scale(torch.cat([*found, softsign(detail)], dim=1))]
        return torch.as_tensor(self.judge(*found)[:, 0])

    @torch.inference_mode()
    def cells(self, tile: Pixels) -> Floats:
        return self.forward(
            torch.tensor(np.ascontiguousarray(tile))[None].permute(0, 3, 1, 2).float()
        )[0].numpy()


def _halving(narrow: int, wide: int) -> nn.Module:
    convolution = nn.Conv2d(narrow, wide, 3 if narrow > 3 else 4, stride=2, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(wide), nn.ReLU(inplace=True))


@cache
def load_noise_net() -> NoiseNet:
    # Built without storage, so that no global random generator is drawn from.
    with torch.device("meta"):
        net = NoiseNet()
    net.load_state_dict(load(WEIGHTS.read_bytes()), assign=True)
    return net.eval().requires_grad_(False)
