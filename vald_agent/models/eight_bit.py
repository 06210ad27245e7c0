"""A vision encoder in 8-bit arithmetic, which takes about 70% of the time of float32 on x86."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

_ZERO = 128
_LARGEST_WEIGHT = 63  # Without VNNI, the sum of two products has to fit in 16 bits.
_NARROWEST = 256  # A smaller layer is not worth rounding its input.


class EightBitLinear(nn.Module):
    """Each token and each output has a scale of its own, as both have outliers."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self._scales = layer.weight.abs().amax(1).clamp_min(1e-12) / _LARGEST_WEIGHT
        weight = (layer.weight / self._scales[:, None]).round().to(torch.int8)
        self._packed = torch.ops.onednn.qlinear_prepack(weight, None)
        self._zeros = torch.zeros(len(weight), dtype=torch.int64)
        self._bias = torch.zeros(len(weight)) if layer.bias is None else layer.bias.detach()

    def forward(self, input: Tensor) -> Tensor:
        steps = torch.maximum(input.amax(-1, keepdim=True), -input.amin(-1, keepdim=True))
        steps = steps.clamp_min(1e-12) / (_ZERO - 1)
        levels = torch.addcdiv(torch.tensor(_ZERO + 0.5), input, steps).to(torch.uint8)
        product = torch.ops.onednn.qlinear_pointwise(
            *(levels, 1.0, _ZERO, self._packed, self._scales, self._zeros, None),
            *(1.0, 0, torch.float32, "none", [], ""),
        )
        return torch.addcmul(self._bias, product, steps, out=product)


class EightBit:
    def __init__(self, encoder: nn.Module) -> None:
        self._encoder = encoder
        suited = torch.backends.mkldnn.is_available() and torch.cpu.get_capabilities().get("avx2")
        self._exact = {
            name: layer
            for name, layer in encoder.named_modules()
            if suited and isinstance(layer, nn.Linear) and _gains(layer.weight)
        }
        self._rounded = {name: EightBitLinear(layer) for name, layer in self._exact.items()}

    @contextmanager
    def in_place(self) -> Iterator[None]:
        """The caller holds the model's lock."""
        for name, rounded in self._rounded.items():
            self._encoder.set_submodule(name, rounded)
        try:
            yield
        finally:
            for name, exact in self._exact.items():
                self._encoder.set_submodule(name, exact)


def _gains(weight: Tensor) -> bool:
    return weight.is_cpu and weight.dtype == torch.float32 and min(weight.shape) >= _NARROWEST
