"""A vision encoder in 8-bit arithmetic, which on x86 takes about 70% of the time of float32,
and 85% of that of bfloat16.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from vald_agent.hardware import choose_hardware
from vald_agent.models.linears import has_onednn_kernels

_ZERO = 128
_LARGEST_INPUT = 126  # So that rounding in bfloat16 cannot pass 127.
_LARGEST_WEIGHT = 63  # Without VNNI, the sum of two products has to fit in 16 bits.
_NARROWEST = 256  # A smaller layer is not worth rounding its input.


class EightBitLinear(nn.Module):
    """Each token and each output has a scale of its own, as both have outliers."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        exact = layer.weight.float()
        self._scales = exact.abs().amax(1).clamp_min(1e-12) / _LARGEST_WEIGHT
        weight = (exact / self._scales[:, None]).round().to(torch.int8)
        self._packed = torch.ops.onednn.qlinear_prepack(weight, None)
        self._zeros = torch.zeros(len(weight), dtype=torch.int64)
        bias = layer.weight.new_zeros(len(weight)) if layer.bias is None else layer.bias
        self._bias = bias.detach()

    def forward(self, input: Tensor) -> Tensor:
        steps = input.abs().amax(-1, keepdim=True).clamp_min(1e-12) / _LARGEST_INPUT
        # Unsigned, because oneDNN has no quick kernel for signed inputs.
        levels = (input / steps).round_().to(torch.int8).view(torch.uint8).bitwise_xor_(_ZERO)
        product = torch.ops.onednn.qlinear_pointwise(
            *(levels, 1.0, _ZERO, self._packed, self._scales, self._zeros, None),
            *(1.0, 0, input.dtype, "none", [], ""),
        )
        return torch.addcmul(self._bias, product, steps, out=product)


class EightBit:
    def __init__(self, encoder: nn.Module) -> None:
        self._encoder = encoder
        suited = has_onednn_kernels()
        # Subclasses too: in float32, each layer is a FewRowsLinear by now.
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
    # oneDNN has a quick kernel that gives bfloat16 only where the CPU has that type.
    kinds = (torch.float32, choose_hardware("cpu", "auto").dtype)
    return weight.is_cpu and weight.dtype in kinds and min(weight.shape) >= _NARROWEST
