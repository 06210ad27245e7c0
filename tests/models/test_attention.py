import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention

from vald_agent.models.attention import AttentionByHead


@pytest.mark.parametrize("tokens", [9, 1100])
def test_it_has_the_fused_kernels_value_and_gradient(tokens):
    random = torch.Generator().manual_seed(0)
    inputs = torch.randn(3, 2, 3, tokens, 8, generator=random).requires_grad_()
    fused = scaled_dot_product_attention(*inputs, scale=0.2)
    with AttentionByHead():
        by_head = scaled_dot_product_attention(*inputs, scale=0.2)
    assert type(fused.grad_fn) is not type(by_head.grad_fn)
    results = (
        (each, *torch.autograd.grad(each.square().sum(), inputs)) for each in (fused, by_head)
    )
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("options", [{"is_causal": True}, {"attn_mask": torch.eye(5).bool()}])
def test_a_mask_still_counts(options):
    inputs = torch.randn(3, 1, 2, 5, 8, generator=torch.Generator().manual_seed(0)).bfloat16()
    with AttentionByHead():
        found = scaled_dot_product_attention(*inputs, **options)
    assert found.equal(scaled_dot_product_attention(*inputs, **options))
