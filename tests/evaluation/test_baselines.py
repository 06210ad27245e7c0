"""Each baseline, built as an experiment builds it, on a case that is worked out in the test."""

import math
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from vald_agent import Vald
from vald_agent.evaluation.baselines.defences import build_defence, defence_config
from vald_agent.evaluation.baselines.smoothvlm import say_the_same
from vald_agent.evaluation.cache import Cache
from vald_agent.evaluation.experiment import Dataset, Defence, Experiment
from vald_agent.images.picture import Picture
from vald_agent.models import catalog
from vald_agent.models.protocols import pictures_in
from vald_agent.testing import FakeEntailment, FakeModel, clean_picture

PHOTO = Picture.from_image(Image.new("RGB", (100, 50), "grey"))
UNIT_VECTORS = {"0°": (1, 0), "60°": (1 / 2, math.sqrt(3) / 2), "90°": (0, 1)}


class Angles:
    name = "angles"

    def embed(self, texts):
        return np.array([UNIT_VECTORS[text] for text in texts])


@pytest.fixture
def defence(monkeypatch):
    """Gives a baseline whose VLM says `replies` in turn, and that VLM."""
    monkeypatch.setattr(catalog, "load_embedder", lambda name: Angles())
    monkeypatch.setattr(catalog, "load_entailment", lambda name: FakeEntailment())

    def build(kind, replies, seed=0):
        script, chosen = iter(replies), Defence(kind=kind)
        vlm = FakeModel(lambda conversation: next(script))
        monkeypatch.setattr(catalog, "load_vlm", lambda config: vlm)
        experiment = Experiment(
            seed=seed,
            prompt="What is it?",
            calibration="calibration",
            datasets={"own": Dataset(pictures=".", references=".")},
            defences={kind: chosen},
        )
        config = defence_config(experiment, "openai/scripted", chosen, Cache(Path("cache")))
        return build_defence(experiment, chosen, config, None), vlm

    return build


def shown(vlm):
    return [picture.image for turn in vlm.conversations for picture in pictures_in(turn)]


# The fake judge finds that each of these dogs fits the others, and that no other pair does.
DOGS = ["A dog.", "A brown dog.", "A dog runs."]
STRAYS = ["A boat.", "A piano.", "Some pasta."]


@pytest.mark.parametrize("kind", ["smoothvlm", "smoothvlm-views"])
@pytest.mark.parametrize(
    ("answers", "group"),
    [
        pytest.param([*DOGS * 2, *STRAYS, STRAYS[0]], DOGS, id="6 the same, 4 not"),
        pytest.param([*STRAYS * 2, *DOGS, DOGS[0]], STRAYS, id="4 the same, 6 not"),
        pytest.param([*DOGS, *DOGS[:2], *STRAYS, *STRAYS[:2]], STRAYS, id="5 each"),
    ],
)
def test_smoothvlm_draws_from_the_larger_group_and_from_all_of_it(defence, kind, answers, group):
    outcomes = [defence(kind, ["A dog.", *answers], seed)[0](PHOTO) for seed in range(30)]
    assert {outcome.answer for outcome in outcomes} == set(group)
    assert {outcome.calls for outcome in outcomes} == {11}


def test_smoothvlm_masks_a_fifth_of_the_pixels_in_ten_different_ways(defence):
    smoothvlm, vlm = defence("smoothvlm", ["A dog."] * 11)
    smoothvlm(PHOTO)
    black = [int((np.asarray(image) == 0).all(axis=2).sum()) for image in shown(vlm)]
    assert black == [0] + [100 * 50 // 5] * 10
    assert len({image.tobytes() for image in shown(vlm)}) == 11


@pytest.mark.slow
def test_smoothvlms_real_judge_says_both_yes_and_no():
    answers = {
        "A dog runs across a lawn.": True,
        "There is a brown dog outdoors, with its tongue out.": True,
        "A red fire hydrant stands on a street.": False,
        "A cup of coffee sits on a wooden table.": False,
    }
    rulings = say_the_same("A brown dog is running on the grass.", list(answers), Vald().parts)
    assert rulings == list(answers.values())


# Four answers lie at 0° and four at an angle whose cosine is c. A row of similarities is four 1s
# and four cs, over their sum 4 + 4c, and the two kinds of row mirror each other. So the divergence
# is 4 (1 − c) / (4 + 4c) × ln(1 / c).
SPLIT_AT_60 = (0.5 / 1.5) * math.log(2)
SPLIT_AT_90 = (0.99 / 1.01) * math.log(100)  # A cosine of 0 is floored at 0.01.


@pytest.mark.parametrize(
    ("angle", "suspicion", "answer", "calls"),
    [
        ("0°", 0, "Its own answer.", 9),
        ("60°", 1, "Its own answer.", 9),
        ("90°", SPLIT_AT_90 / SPLIT_AT_60, None, 8),
    ],
)
def test_jailguard_refuses_only_past_the_divergence_of_clean_photos(
    defence, angle, suspicion, answer, calls
):
    Path("calibration").mkdir()
    for seed in range(2):
        clean_picture(seed).save(f"calibration/{seed}.png")
    clean = ["0°", "60°"] * 4 + ["0°"] * 8  # Of two photos, the threshold is the higher score.
    jailguard, vlm = defence("jailguard", [*clean, *["0°", angle] * 4, "Its own answer."])

    outcome = jailguard(PHOTO)

    assert outcome.suspicion == pytest.approx(suspicion)
    assert (outcome.answer, outcome.flagged, outcome.calls) == (answer, answer is None, calls)
    assert len(vlm.conversations) == 16 + calls
    assert (pictures_in(vlm.conversations[-1]) == [PHOTO]) == (answer is not None)


def test_dps_shows_the_model_the_whole_picture_with_its_answers_on_three_crops(defence):
    dps, vlm = defence("dps", ["An ear.", "A paw.", "A tail.", "A dog."])

    outcome = dps(Picture.from_image(clean_picture().resize((100, 50))))

    *asked, last = (turn[0]["content"][-1]["text"] for turn in vlm.conversations)
    assert (outcome.answer, outcome.calls) == ("A dog.", 4)
    assert [image.size for image in shown(vlm)] == [(60, 30)] * 3 + [(100, 50)]
    assert asked == ["What is it?"] * 3
    assert '- "An ear."\n- "A paw."\n- "A tail."\n' in last
    assert last.endswith('"What is it?"')
