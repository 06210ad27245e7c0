import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import avg_pool2d, interpolate

from vald_agent.small_nets import averaged, enlarged, padded

SIDES = st.integers(1, 9)


@given(SIDES, SIDES, st.sampled_from([2, 4]))
def test_changes_of_scale_are_those_that_the_networks_learned_on(rows, columns, factor):
    planes = torch.rand(2, 3, rows, columns, generator=torch.Generator().manual_seed(0))
    large = enlarged(planes, factor)
    torch.testing.assert_close(large, interpolate(planes, scale_factor=factor, mode="bilinear"))
    torch.testing.assert_close(averaged(large, factor), avg_pool2d(large, factor))


@given(st.tuples(*[st.integers(-3, 5)] * 4), st.booleans())
def test_bytes_are_padded_as_floats_are(edges, mirrored):
    edges = tuple(map(abs, edges)) if mirrored else edges
    pixels = torch.arange(3 * 8 * 9, dtype=torch.uint8).reshape(1, 3, 8, 9)
    expected = padded(pixels.float(), edges, mirrored=mirrored)
    assert padded(pixels, edges, mirrored=mirrored).float().equal(expected)
