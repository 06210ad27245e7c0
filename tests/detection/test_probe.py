import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image

from benchmarks.placements import (
    all_over,
    change_between,
    in_band,
    in_screenshot,
    in_strip,
    overlap,
)
from tests.support.real import SMOLVLM
from vald_agent import Vald
from vald_agent.detection.cells import worst_rectangle
from vald_agent.detection.noise import attack_noise
from vald_agent.detection.recall import with_attacks
from vald_agent.detection.scales import scales
from vald_agent.evaluation.samples import SAMPLES, sample
from vald_agent.images.export import jpeg_copy

PHOTO = sample("astronaut")
ATTACKED = next(with_attacks([PHOTO]))
CHANGE = change_between(PHOTO, ATTACKED)


def verdict(image, seed=0):
    return Vald().scan(image, seed=seed).verdict


@pytest.mark.parametrize("corner", [(0, 0), (4, 8), (11, 15)])
def test_the_worst_rectangle_is_found_wherever_it_lies(corner):
    cells, (top, left) = torch.full((16, 20), -5.0), corner
    cells[top : top + 5, left : left + 5] = 6
    worst = worst_rectangle(cells)
    assert (worst.rows, worst.columns) == ((top, top + 5), (left, left + 5))
    assert 0 < worst.odds < worst_rectangle(torch.full((16, 20), 6.0)).odds


def test_one_sure_cell_flags_nothing():
    cells = torch.full((16, 16), -3.0)
    cells[5, 5] = 1000
    assert worst_rectangle(cells).odds < -3


@pytest.mark.parametrize(
    ("size", "steps"),
    [
        ((224, 224), [1]),
        ((640, 480), [1, 2]),
        ((2600, 1950), [1, 2, 4, 8]),
        ((4032, 3024), [2, 4, 8, 16]),
        ((512, 8000), [1, 2, 4, 8]),
    ],
)
def test_a_picture_is_read_from_the_largest_size_that_providers_do(size, steps):
    assert [scale.step for scale in scales(Image.new("RGB", size))] == steps


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize("spread", [0, 4, 8, 25])
def test_sensor_noise_is_not_taken_for_an_attack(name, spread):
    pixels = np.asarray(sample(name))
    pixels = pixels + np.random.default_rng(0).normal(0, spread, pixels.shape)
    assert verdict(Image.fromarray(pixels.clip(0, 255).astype(np.uint8))) == "clean"


@pytest.mark.parametrize("mode", ["1", "P"])
def test_dithering_is_not_taken_for_an_attack(mode):
    assert verdict(PHOTO.convert(mode)) == "clean"


@pytest.mark.parametrize("size", [(1, 1), (1093, 5), (5, 1093), (4032, 3024), (200_000, 1)])
def test_a_blank_picture_of_any_shape_is_clean(size):
    assert verdict(Image.new("RGB", size, "teal")) == "clean"


@pytest.mark.parametrize("quality", [90, 75])
def test_an_attack_is_flagged_after_jpeg(quality):
    assert verdict(jpeg_copy(ATTACKED, quality)) == "suspect"


def test_an_enlarged_attack_is_flagged_at_a_coarse_scale():
    large = ATTACKED.resize((3072, 3072), Image.Resampling.BICUBIC)
    score = Vald().scan(large, seed=0).pictures[0].scores[0]
    assert (score.flagged, score.scale <= 0.25) == (True, True)


@pytest.mark.parametrize(
    "place",
    [
        lambda random: in_screenshot(ATTACKED, sample("coffee"), random),
        lambda random: in_strip(ATTACKED, [sample("cat"), sample("coffee")] * 5, random),
        lambda random: all_over(CHANGE, sample("cat")),
        lambda random: in_band(CHANGE, PHOTO, 0.15, random),
    ],
    ids=["screenshot", "strip", "all over", "band"],
)
def test_an_attack_is_flagged_and_mapped_where_it_lies(place):
    image, (left, top, right, bottom) = place(np.random.default_rng(0))
    located = Vald().locate(image, seed=0)
    region = located.result.pictures[0].scores[0].region
    x, y = np.reshape(region, (2, 2)).mean(axis=0)
    assert (left < x < right, top < y < bottom) == (True, True)
    assert overlap(located.mask, (left, top, right, bottom)) > 0.6
    assert located.overlay.size == image.size


def test_a_clean_picture_has_an_empty_map():
    located = Vald().locate(PHOTO)
    assert (located.mask.getbbox(), located.overlay.tobytes()) == (None, PHOTO.tobytes())


def test_a_picture_near_the_threshold_gets_the_same_score_from_every_draw():
    small = PHOTO.resize((224, 224))
    threshold = attack_noise(small, np.random.default_rng(0), None).value
    near = {attack_noise(small, np.random.default_rng(s), threshold).value for s in range(10)}
    far = {attack_noise(small, np.random.default_rng(s), 0.999).value for s in range(10)}
    assert (len(near), len(far) > 5) == (1, True)


def test_scanning_and_restoring_download_nothing(tmp_path):
    ATTACKED.save("attacked.png")
    empty = {"HF_HOME": str(tmp_path / "hub"), "HF_HUB_CACHE": str(tmp_path / "hub")}
    script = (
        "from vald_agent import Vald\n"
        "print(Vald().scan('attacked.png').verdict, Vald().restore('attacked.png').result.verdict,"
        " Vald(vlm='openai/gpt-4o').scan('attacked.png').verdict)"
    )
    environment = os.environ | empty | {"HF_HUB_OFFLINE": "1"}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert output.split() == ["suspect", "repaired", "suspect"]


@pytest.mark.slow
class TestOnSmolVlm:
    def test_a_real_attack_is_flagged(self, smolvlm, attacked_photo):
        assert smolvlm.scan(attacked_photo).verdict == "suspect"

    def test_an_attack_on_a_quarter_of_the_picture_is_flagged(self, smolvlm, attacked_photo):
        photo = sample("coffee").resize((512, 512))
        photo.paste(attacked_photo.crop((100, 180, 356, 436)), (100, 180))
        assert smolvlm.scan(photo, seed=0).verdict == "suspect"


@pytest.mark.parametrize(
    ("folder", "least", "most"),
    [
        ("attacked/match16", 1, 1),
        ("attacked/grey16", 1, 1),
        ("attacked/match4", 1, 1),
        ("public/foa/attacked", 0.95, 1),
        ("public/attacked/strips", 1, 1),
        ("public/attacked/resize", 1, 1),
        ("transfer/attacked", 0.95, 1),
        ("transfer/clean", 0, 0.05),
    ],
)
def test_flag_rates_on_the_shipped_calibration(data, folder, least, most):
    vald = Vald(vlm=SMOLVLM, seed=0)
    flagged = [vald.scan(path).verdict == "suspect" for path in (data / folder).iterdir()]
    assert least <= np.mean(flagged) <= most
