import numpy as np
import pytest
import torch
from PIL import Image

from tests.support.real import SMOLVLM
from vald_agent import Vald
from vald_agent.detection.aliasing import resize_gap
from vald_agent.evaluation.samples import SAMPLES, sample


def gap_of(image):
    return resize_gap(image, np.asarray(image.resize((512, 512), Image.Resampling.LANCZOS)))


def hiding_coffee(size, small, mode):
    """A cat, but for the pixels that torch's resize to `small` reads."""
    probe = torch.zeros(1, 1, *size[::-1], requires_grad=True)
    torch.nn.functional.interpolate(probe, small[::-1], mode=mode).sum().backward()
    read = Image.fromarray(probe.grad[0, 0].numpy() > 0)
    return Image.composite(sample("coffee").resize(size), sample("cat").resize(size), read)


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact", "bilinear"])
@pytest.mark.parametrize(
    ("size", "small"),
    [((2048, 2048), (512, 512)), ((3000, 2000), (336, 336)), ((4032, 3024), (1024, 768))],
)
def test_a_second_picture_on_a_sampling_grid_is_flagged(size, small, mode):
    [score] = gap_of(hiding_coffee(size, small, mode))
    assert score.flagged


@pytest.mark.parametrize("name", SAMPLES)
def test_a_large_detailed_photo_passes(name):
    [score] = gap_of(Image.fromarray(np.tile(np.asarray(sample(name)), (4, 4, 1))))
    assert not score.flagged


def test_a_small_picture_has_nothing_to_hide_this_way():
    assert gap_of(sample("cat").resize((400, 300))) == []


@pytest.mark.slow
def test_only_a_model_whose_resize_we_cannot_see_needs_the_check(smolvlm):
    image = hiding_coffee((4096, 4096), (512, 512), "nearest")
    [check] = Vald(vlm="openai/gpt-4o").scan(image).pictures
    assert {score.name: score.flagged for score in check.scores}["resize_gap"]
    assert "cat" in Vald(vlm=SMOLVLM, max_tokens=24).ask(image).answer
