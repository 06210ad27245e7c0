"""What the quicker stand-ins for a model's linear layers share."""

import torch
from torch import nn


def linear_layers(model: nn.Module) -> dict[str, nn.Linear]:
    """By name. A subclass may compute something else, so it is left out."""
    return {name: layer for name, layer in model.named_modules() if type(layer) is nn.Linear}


def has_onednn_kernels() -> bool:
    return torch.backends.mkldnn.is_available() and bool(torch.cpu.get_capabilities().get("avx2"))
