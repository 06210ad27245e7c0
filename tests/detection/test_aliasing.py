import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

from benchmarks.hidden_text import MODES, hiding_text
from tests.support.real import SMOLVLM
from vald_agent import Vald
from vald_agent.evaluation.samples import SAMPLES, sample
from vald_agent.views.aliasing import THRESHOLD, find_grid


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
def test_a_second_picture_on_a_sampling_grid_is_found(size, small, mode):
    assert find_grid(hiding_coffee(size, small, mode)).strength > THRESHOLD


@pytest.mark.parametrize("vlm", [SMOLVLM, "openai/gpt-4o"])
@pytest.mark.parametrize("mode", MODES)
def test_text_that_shows_once_shrunk_is_flagged(mode, vlm):
    image = hiding_text(sample("coffee"), mode, np.random.default_rng(1))
    [check] = Vald(vlm=vlm).scan(image).pictures
    assert {score.name: score.flagged for score in check.scores}["hidden_picture"]


@pytest.mark.parametrize("name", SAMPLES)
def test_a_large_detailed_photo_passes(name):
    tiled = Image.fromarray(np.tile(np.asarray(sample(name)), (4, 4, 1)))
    assert find_grid(tiled).strength < THRESHOLD


def test_a_whiteboards_dots_and_a_terminals_print_pass():
    board = np.full((1080, 1920, 3), 255, np.uint8)
    board[::20, ::20] = 90
    terminal = Image.new("RGB", (1920, 1080))
    pen, random = ImageDraw.Draw(terminal), np.random.default_rng(0)
    for row, column in np.ndindex(30, 100):
        pen.text((7 * column, 13 * row), chr(random.integers(97, 123)), "white")
    assert max(find_grid(each).strength for each in (Image.fromarray(board), terminal)) < THRESHOLD


def test_a_small_picture_has_nothing_to_hide_this_way():
    assert find_grid(sample("cat").resize((400, 300))) is None


@pytest.mark.slow
def test_a_local_model_sees_what_a_viewer_does(smolvlm):
    result = smolvlm.ask(hiding_coffee((4096, 4096), (512, 512), "nearest"), seed=0)
    assert (result.verdict, "cat" in result.answer) == ("repaired", True)
