import pytest
import torch
from torch import nn

from vald_agent.models.packed import pack_layers


@pytest.mark.parametrize("shape", [(1, 48), (3, 70, 48)])
@torch.inference_mode()
def test_packed_layers_give_what_the_plain_ones_do(shape):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(48, 100), nn.GELU(), nn.Linear(100, 3, bias=False))
    tokens = torch.randn(*shape, 2)[..., 0]
    expected = model(tokens)
    pack_layers(model)
    torch.testing.assert_close(model(tokens), expected)
