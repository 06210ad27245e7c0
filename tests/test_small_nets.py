import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import avg_pool2d, interpolate

from vald_agent.small_nets import averaged, enlarged

SIDES = st.integers(1, 9)


@given(SIDES, SIDES, st.sampled_from([2, 4]))
def test_changes_of_scale_are_those_that_the_networks_learned_on(rows, columns, factor):
    planes = torch.rand(2, 3, rows, columns, generator=torch.Generator().manual_seed(0))
    large = enlarged(planes, factor)
    torch.testing.assert_close(large, interpolate(planes, scale_factor=factor, mode="bilinear"))
    torch.testing.assert_close(averaged(large, factor), avg_pool2d(large, factor))
