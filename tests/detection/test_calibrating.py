"""Calibrating on a folder that is not as clean as its owner thinks."""

import json
from pathlib import Path

import numpy as np
import pytest

from vald_agent import Vald
from vald_agent.detection.outliers import Fence, outliers
from vald_agent.detection.recall import with_attacks
from vald_agent.detection.signals import SIGNALS
from vald_agent.evaluation.samples import SAMPLES, sample
from vald_agent.views import random_box


def save_photos(clean, attacked):
    Path("photos").mkdir()
    random = np.random.default_rng(0)
    for number in range(clean + attacked):
        photo = sample(SAMPLES[number % len(SAMPLES)])
        crop = photo.crop(random_box(photo.size, 0.6, random))
        image = next(with_attacks([crop])) if number < attacked else crop
        image.save(f"photos/{number:02}.png")


def test_attacked_pictures_are_set_aside_and_named(vald_command):
    save_photos(clean=30, attacked=2)
    status, output, _ = vald_command("calibrate", "photos")
    named = [line.split()[2] for line in output.splitlines() if line.startswith("Set aside")]
    assert (status, [Path(name).name for name in named]) == (0, ["00.png:", "01.png:"])
    stored = json.loads(Path("calibration.json").read_text())
    assert (stored["pictures"], stored["recall"] > 0.9) == (30, True)
    assert Vald(calibration="calibration.json").scan("photos/00.png").verdict == "suspect"


def test_thresholds_that_would_switch_detection_off_are_not_written(vald_command):
    save_photos(clean=4, attacked=8)
    Path("calibration.json").write_text("the last one")
    status, _, error = vald_command("calibrate", "photos")
    assert (status, "trial attacks" in error) == (2, True)
    assert Path("calibration.json").read_text() == "the last one"


@pytest.mark.parametrize(
    ("name", "scores", "far"),
    [
        ("view_distance", [*np.linspace(0.1, 0.2, 20), 0.3, 0.9], [0.9]),
        ("attack_noise", [*[0.002] * 20, 0.1, 0.99], [0.99]),
        ("attack_noise", [*np.linspace(0.001, 0.7, 20), 0.97], [0.97]),
    ],
)
def test_only_a_score_far_above_the_others_is_an_outlier(name, scores, far):
    fence = SIGNALS[name].fence if name in SIGNALS else Fence()
    found = outliers({index: {name: score} for index, score in enumerate(scores)}, {name: fence})
    assert [scores[index] for index in found] == far
