"""A small U-Net that recovers a picture from under added noise, and leaves faint changes out.

`training/train_restorer.py` makes its weights.
"""

from functools import cache
from importlib.resources import files

import torch
from torch import Tensor, nn

from vald_agent.small_nets import averaged, enlarged, load_small_net

WEIGHTS = files("vald_agent.calibrations") / "restorer.safetensors"
PLANES = 6
"""For each 2×2 block of pixels: four brightnesses and two colour differences, as in a JPEG."""
STRIDE = 4
"""In blocks. The sides of an input are multiples of it."""
_LEVELS = 128  # Brings pixel values near 1.


class Denoiser(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(_conv(PLANES + 2, 16), nn.ReLU(True), _conv(16, 16))
        self.middle = nn.Sequential(nn.Conv2d(16, 32, 2, stride=2), _Residual(32))
        self.coarse = nn.Sequential(
            nn.Conv2d(32, 64, 2, stride=2), _Residual(64), nn.ConvTranspose2d(64, 32, 2, stride=2)
        )
        self.middle_out = nn.Sequential(_Residual(32), nn.ConvTranspose2d(32, 16, 2, stride=2))
        self.fine_out = nn.Sequential(_conv(16, 16), nn.ReLU(True))
        self.change = _conv(16, PLANES)

    def forward(self, noisy: Tensor, noise: Tensor) -> Tensor:
        """On tiles × planes × height × width, with one plane of the noise's standard deviation."""
        # Detail in units of the noise looks alike at every strength, and trains much sooner.
        mean = enlarged(averaged(noisy, STRIDE), STRIDE)
        inputs = [(noisy - mean) / noise, mean[:, :1] / _LEVELS, noise / _LEVELS]
        joined = torch.cat([each.permute(0, 2, 3, 1) for each in inputs], 3).permute(0, 3, 1, 2)
        fine = self.fine(joined.to(self.change.weight.dtype))
        middle = self.middle(fine)
        fine = self.middle_out(self.coarse(middle).add_(middle)).add_(fine)
        return torch.addcmul(noisy, self.change(fine + self.fine_out(fine)), noise)


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.body = nn.Sequential(_conv(width, width), nn.ReLU(True), _conv(width, width))

    def forward(self, features: Tensor) -> Tensor:
        return torch.as_tensor(self.body(features).add_(features))


def _conv(narrow: int, wide: int) -> nn.Conv2d:
    return nn.Conv2d(narrow, wide, 3, padding=1)


@cache
def load_denoiser() -> Denoiser:
    return load_small_net(Denoiser, WEIGHTS)
