"""Faster decoding in float32 on a CPU, where each step multiplies a few rows by every weight."""

import math

import torch
from torch import Tensor, nn

from vald_agent.models.linears import linear_layers

_FEW = 16


class FewRowsLinear(nn.Linear):
    """Gives each thread its own slice of the weights to stream through once.

    As `nn.Linear` lays the product out, MKL takes twice as long for two rows as for one, so two
    views would gain nothing from sharing a batch.
    """

    def forward(self, input: Tensor) -> Tensor:
        rows = input.reshape(-1, self.in_features)
        if not 0 < len(rows) <= _FEW:
            return super().forward(input)
        slices = math.gcd(self.out_features, torch.get_num_threads())
        product = torch.bmm(self.weight.unflatten(0, (slices, -1)), rows.T.expand(slices, -1, -1))
        output = product.flatten(0, 1).T.contiguous().view(*input.shape[:-1], -1)
        return output if self.bias is None else output + self.bias


def speed_up_decoding(model: nn.Module) -> None:
    if not torch.backends.mkl.is_available():
        return
    for name, layer in linear_layers(model).items():
        if layer.weight.is_cpu and layer.weight.dtype == torch.float32:
            faster = FewRowsLinear(layer.in_features, layer.out_features, device="meta")
            faster.weight, faster.bias = layer.weight, layer.bias
            model.set_submodule(name, faster)
