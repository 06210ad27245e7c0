from dataclasses import replace

import pytest
import torch

from vald_agent.evaluation.samples import sample
from vald_agent.hardware import choose_hardware
from vald_agent.models.eight_bit import EightBit, EightBitLinear
from vald_agent.models.few_rows import speed_up_decoding
from vald_agent.views import Views

pytestmark = pytest.mark.skipif(
    not torch.cpu.get_capabilities().get("avx2"), reason="the 8-bit kernels are for x86"
)


@pytest.mark.parametrize("shape", [(7, 256), (2, 33, 256)])
@pytest.mark.parametrize("dtype", ["float32", "auto"])
@torch.inference_mode()
def test_it_gives_nearly_what_the_layer_gives_however_tokens_are_scaled(shape, dtype):
    torch.manual_seed(0)
    layer = torch.nn.Linear(256, 320)
    tokens = torch.randn(shape) * torch.logspace(0, 4, shape[-2])[:, None]
    precision = choose_hardware("cpu", dtype).dtype
    layer, tokens = layer.to(precision), tokens.to(precision)
    errors = (EightBitLinear(layer)(tokens) - layer(tokens)).norm(dim=-1)
    assert (errors / layer(tokens).norm(dim=-1)).max() < 0.02


def test_the_exact_layers_are_back_after_a_failure():
    encoder = torch.nn.Sequential(layer := torch.nn.Linear(256, 256).requires_grad_(False))
    with pytest.raises(MemoryError), EightBit(encoder).in_place():
        assert isinstance(encoder[0], EightBitLinear)
        raise MemoryError
    assert encoder[0] is layer


def test_layers_that_were_sped_up_for_decoding_are_rounded_too():
    encoder = torch.nn.Sequential(torch.nn.Linear(256, 256))
    speed_up_decoding(encoder.requires_grad_(False))
    with EightBit(encoder).in_place():
        assert isinstance(encoder[0], EightBitLinear)


@pytest.mark.slow
def test_rounding_moves_a_views_features_less_than_another_draw_does(smolvlm):
    views = Views(smolvlm.parts.load(sample("cat")), smolvlm.config, 0, smolvlm.parts.fit)
    pictures = [replace(views[0].picture, firm=False), views[0].picture, views[1].picture]
    exact, rounded, other = (torch.tensor(smolvlm.parts.vlm.encode(each)[0]) for each in pictures)
    assert (rounded - exact).norm() < 0.6 * (other - exact).norm()
