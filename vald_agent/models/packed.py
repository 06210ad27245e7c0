"""Layers whose weights are laid out once for oneDNN.

On a few dozen tokens, MKL spends about as long laying them out anew as it does multiplying.
"""

import torch
from torch import Tensor, nn

from vald_agent.models.linears import has_onednn_kernels, linear_layers

_TYPICAL_ROWS = 64


class PackedLinear(nn.Module):
    """For a CPU, without gradients."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self._packed = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach(), _TYPICAL_ROWS)
        self.bias = layer.bias

    def forward(self, input: Tensor) -> Tensor:
        output = torch.ops.mkldnn._linear_pointwise(input, self._packed, self.bias, "none", [], "")
        return torch.as_tensor(output)


def pack_layers(model: nn.Module) -> None:
    if has_onednn_kernels():
        for name, layer in linear_layers(model).items():
            model.set_submodule(name, PackedLinear(layer))
