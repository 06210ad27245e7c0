"""A small network that tells an optimiser's noise from grain, texture and print.

`training/train_detector.py` makes its weights.
"""

from functools import cache
from importlib.resources import files

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, softsign

from vald_agent.small_nets import averaged, enlarged, load_small_net

WEIGHTS = files("vald_agent.calibrations") / "noise-net.safetensors"
CELL = 16
"""The side of the square of pixels that each output stands for."""
# Brightness, then two colour differences, scaled up because photos have so little of them.
_OPPONENT = torch.tensor([[1 / 3, 1 / 3, 1 / 3], [-1, 2, -1], [1.5, 0, -1.5]])[..., None, None]
_FAINT = 10  # In levels of 255. Stronger detail is compressed, so that edges do not drown noise.


class NoiseNet(nn.Module):
    """Reads a picture's detail at three scales, the finest first."""

    def __init__(self, *, normalised: bool = False) -> None:
        """Training needs batch normalisation, which it then folds into the convolutions."""
        super().__init__()

        def layer(narrow: int, wide: int, side: int = 3) -> nn.Module:
            halves = side % 2 == 0
            return nn.Sequential(
                nn.Conv2d(narrow, wide, side, stride=1 + halves, padding=int(side > 2)),
                nn.BatchNorm2d(wide) if normalised else nn.Identity(),
                nn.ReLU(inplace=True),
            )

        self.scales = nn.ModuleList(
            [
                layer(3, 16, 4),
                nn.Sequential(layer(16 + 3, 32, 2), layer(32, 32)),
                nn.Sequential(layer(32 + 3, 64, 2), layer(64, 64)),
            ]
        )
        self.judge = nn.Sequential(layer(64, 64, 2), layer(64, 64), nn.Conv2d(64, 1, 1))

    def forward(self, levels: Tensor) -> Tensor:
        """The log-odds of an attack in each cell, for tiles × RGB × height × width.

        The sides are multiples of `CELL`.
        """
        fine, dtype = conv2d(levels, _OPPONENT / _FAINT), next(self.parameters()).dtype
        found: list[Tensor] = []
        for scale in self.scales:
            coarse = averaged(fine, 2)
            detail = softsign((fine - enlarged(coarse, 2)).to(dtype))
            fine, found = coarse, [scale(torch.cat([*found, detail], dim=1) if found else detail)]
        return torch.as_tensor(self.judge(*found)[:, 0]).float()


@cache
def load_noise_net() -> NoiseNet:
    return load_small_net(NoiseNet, WEIGHTS)
