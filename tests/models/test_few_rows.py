import torch
from hypothesis import given
from hypothesis import strategies as st

from vald_agent.models.few_rows import FewRowsLinear

SIZES = st.integers(1, 9)


@given(st.lists(SIZES, max_size=3), SIZES, SIZES, st.booleans())
def test_it_gives_what_a_plain_linear_layer_gives(batch, narrow, wide, bias):
    layer, rows = FewRowsLinear(narrow, wide, bias), torch.randn(*batch, narrow)
    expected = torch.nn.functional.linear(rows, layer.weight, layer.bias)
    torch.testing.assert_close(layer(rows), expected)
