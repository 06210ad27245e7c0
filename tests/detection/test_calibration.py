import json
import logging

import numpy as np
import pytest

from tests.support.real import ROOT, SMOLVLM
from vald_agent import Config, ConfigError, Vald
from vald_agent.config import DEFAULT_PROMPT
from vald_agent.detection.calibration import Calibration
from vald_agent.detection.selection import select_calibration
from vald_agent.detection.thresholds import supported_rate, threshold
from vald_agent.testing import FakeEmbedder, FakeEntailment, clean_picture

PAPER = Config(vlm=SMOLVLM, preset="paper")


@pytest.fixture
def file(tmp_path):
    select_calibration(PAPER).calibration.save(tmp_path / "own.json")
    return tmp_path / "own.json"


def test_a_threshold_keeps_its_rate_on_new_scores():
    random = np.random.default_rng(0)
    rates = [1 - threshold(random.random(99).tolist(), 0.05) for _ in range(2000)]
    assert np.mean(rates) == pytest.approx(0.05, abs=0.002)
    assert np.quantile(rates, [0.025, 0.975]) == pytest.approx(
        supported_rate(99, 0.05, 1), abs=0.005
    )


def test_too_small_a_sample_gives_its_largest_score_and_a_wide_interval():
    assert threshold([1, 3, 2], 0.05) == 3
    assert supported_rate(3, 0.05, 1)[1] > 0.5


@pytest.mark.parametrize("vlm", [{}, {"vlm": SMOLVLM}])
def test_the_papers_thresholds_ship_for_both_models(vlm):
    config = Config(preset="paper", **vlm)
    selection = select_calibration(config)
    assert selection.calibration.subject["model"] == config.vlm
    assert selection.late and selection.lets_pictures_skip


@pytest.mark.parametrize("settings", [{"vlm": "local/any"}, {"vlm": "openai/o"}, {"tiling": True}])
def test_the_probes_threshold_holds_for_any_model(settings):
    assert Vald(**settings).scan(clean_picture()).verdict == "clean"
    assert select_calibration(Config(**settings)).lets_pictures_skip


def test_another_embedder_leaves_the_shipped_late_threshold_unused():
    assert select_calibration(PAPER.replace(embedder="other")).late is None


def test_a_late_threshold_holds_for_its_own_prompt_alone():
    late = select_calibration(PAPER).late
    assert late.holds_for(DEFAULT_PROMPT)
    assert not late.holds_for("Describe the colour of the traffic light.")
    assert late.replace(prompt="Which animal?").holds_for("Which animal?")


@pytest.mark.parametrize("late_detection", ["never", "borderline"])
def test_a_file_from_the_first_release_opens_without_its_outdated_part(late_detection, caplog):
    file = ROOT / "tests/stored/calibration.json"
    selection = select_calibration(
        Config(vlm=SMOLVLM, calibration=file, late_detection=late_detection)
    )
    assert Calibration.load(file).model_dump(mode="json") == json.loads(file.read_text())
    assert selection == select_calibration(Config(vlm=SMOLVLM))
    assert caplog.text.count("vald calibrate") == 1


def test_a_saved_file_opens_whole_even_after_notepad(file):
    expected = select_calibration(PAPER).calibration.model_dump()
    file.write_bytes(file.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    assert Calibration.load(file).model_dump() == expected


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"vlm": "local/other"}, "model"),
        ({"tiling": True}, "tiling"),
        ({"preset": "fast"}, "detector"),
        ({"embedder": "other"}, "embedder"),
        ({"crop_share": 0.5}, "crop_share"),
    ],
)
def test_a_file_made_for_other_settings_is_an_error(file, change, named):
    with pytest.raises(ConfigError, match=f"made with {named}"):
        select_calibration(PAPER.replace(calibration=file, **change))


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"format_version": 2}, "format_version is 2"),
        ({"limits": {}}, "thresholds"),
    ],
)
def test_a_damaged_or_newer_file_is_refused(file, change, named):
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    with pytest.raises(ConfigError, match=named):
        Calibration.load(file)


@pytest.mark.slow
def test_an_uncalibrated_model_answers_from_views_and_says_so_once(tiny, caplog):
    fakes = {"embedder": FakeEmbedder(), "entailment": FakeEntailment()}
    vald = Vald(vlm=tiny("llava"), early_detector="views", max_tokens=4, **fakes)
    with caplog.at_level(logging.WARNING, "vald_agent"):
        results = [vald.ask(clean_picture(seed)) for seed in range(2)]
    assert all(result.views and result.usage.calls == len(result.views) for result in results)
    assert caplog.text.count("vald calibrate") == 1
