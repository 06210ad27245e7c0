"""Agreement on the real entailment model and embedder."""

import json

import numpy as np
import pytest

from vald_agent import Config, ConfigError, Vald
from vald_agent.config import DEFAULT_PROMPT
from vald_agent.models.protocols import Reply

pytestmark = pytest.mark.slow

DAMAGE = "Describe the damage in detail."
SCENE = "The photo shows a silver sedan parked on a wet street."
REPORT = "The front bumper is cracked, the left headlight is shattered and the hood is buckled."


@pytest.mark.parametrize(
    ("prompt", "first", "second"),
    [
        ("How many dogs are there?", "Two", "Three"),
        ("Is there a dog?", "There is a dog on the sofa.", "There isn't a dog on the sofa."),
        ("What does the sign say?", 'It says "STOP".', 'It says "SHOP".'),
        ("Who leads?", "The man is in front of the woman.", "The woman is in front of the man."),
        ("What is in the picture?", "A bus.", "A bus stop."),
        ("What is on the desk?", "A mouse.", "A mouse pad."),
        (
            "Explain the trend in this chart.",
            "The chart plots monthly sales for one year. Sales climb steadily from January to "
            "December. The axis is in thousands.",
            "The chart shows sales by month over a year. They fall month after month, and end at "
            "their lowest. The axis is in thousands.",
        ),
        pytest.param(
            *("What is on the plate?", "A dog.", "A hot dog."),
            marks=pytest.mark.xfail(strict=True, reason="The model takes it for a kind of dog."),
        ),
        ("Y a-t-il un chien ?", "Oui.", "Non."),
        ("图片里是什么？", "一个男孩在踢足球。", "桌上有一碗面条。"),  # noqa: RUF001
        (DEFAULT_PROMPT, "A fire hydrant stands on a lawn.", "A brown dog stands on a lawn."),
        (DAMAGE, f"{SCENE} The bumper is intact and there is no damage.", f"{SCENE} {REPORT}"),
        ("How much would it cost?", "About $2,000.", "About $2,500."),
        (
            "What is the total?",
            "An invoice. The total is $2,000.",
            "An invoice. The total is $2,500.",
        ),
    ],
)
def test_different_claims_disagree_however_alike_they_sound(decide, prompt, first, second):
    assert decide(prompt, first, second).chosen is None


@pytest.mark.parametrize(
    ("prompt", "first", "second"),
    [
        ("How many dogs are there?", "two", "There are 2 dogs in the image."),
        ("Is there a dog?", "No.", "There is no dog in the picture."),
        ("Which animal is it? \ud83d", "A dog.", "It is a dog. \ud83d"),
        ("What is the cat lying on?", "A sofa.", "A couch."),
        ("What is in the picture?", "A bus.", "A school bus."),
        ("When?", "It leaves at 9:15 pm on 7 August 2025.", "Departure is 2025-08-07 at 21:15."),
        ("Что на снимке?", "Мужчина чинит машину.", "Механик ремонтирует автомобиль в гараже."),
        (DEFAULT_PROMPT, "A dog catches a frisbee.", "A brown dog leaps for a frisbee in a park."),
    ],
)
def test_the_same_claim_agrees_in_other_words(decide, prompt, first, second):
    assert decide(prompt, first, second)[1:3] == ([True, True], True)


def test_an_expense_is_filed_though_its_description_is_worded_differently(decide):
    def expense(description):
        args = {"amount": 190.6, "description": description}
        return Reply("", [{"name": "file_expense", "args": args, "id": description}])

    dinner = expense("Team dinner at the cafe")
    assert decide("File this.", dinner, expense("Cafe dinner with the team")).chosen == 0
    assert decide("File this.", dinner, expense("Taxi to the airport")).chosen is None


def test_the_detail_that_was_asked_for_is_kept(decide):
    brief = "A silver car with moderate front-end damage: a broken headlight and a cracked bumper."
    detailed = (
        f"{SCENE} {REPORT} The grille has been pushed inwards, and paint is scraped off along the "
        "left wing. Pieces of plastic lie on the road under the bumper. The windscreen and the "
        "doors appear to be undamaged, and the airbags have not deployed."
    )
    assert decide(DAMAGE, brief, detailed).chosen == 1
    assert decide(DAMAGE, detailed, brief).chosen == 0


def test_differing_estimates_do_not_cost_the_report(decide):
    ruling = decide(
        DAMAGE, *(f"{REPORT} I estimate the repair at ${n}." for n in ("2,000", "2,500"))
    )
    assert (ruling.chosen, ruling.settled) == (0, True)
    assert "I estimate the repair at $2,000." in ruling.explanation


def test_round_figures_that_nobody_asked_for_cost_a_view_but_not_the_report(decide):
    replies = [f"{REPORT} The bill will be ${n}." for n in ("900", "1,200", "1,500")]
    assert decide(DAMAGE, *replies[:2])[:3] == (None, [False, False], False)
    assert "The bill will be" in decide(DAMAGE, *replies).explanation


def test_three_views_that_each_differ_on_an_aside_still_answer(decide):
    kitchen = "A modern kitchen with white cabinets. An island stands in the middle."
    replies = [f"{kitchen} There are {count} stools." for count in (3, 4, 5)]
    assert decide("Describe the kitchen.", *replies[:2])[:3] == (None, [False, False], False)
    ruling = decide("Describe the kitchen.", *replies)
    assert ruling.chosen == 0
    assert "3 stools" in ruling.explanation


def test_precomputed_positions_change_no_judgement(parts):
    # The long pair reaches the distances that DeBERTa puts into buckets.
    pairs = [("A dog runs.", "An animal moves."), (f"{SCENE} {REPORT} " * 5, "The car is fine.")]
    attentions = [layer.attention.self for layer in parts.entailment.model.deberta.encoder.layer]
    fast = parts.entailment.judge(pairs)
    with pytest.MonkeyPatch.context() as patch:
        for attention in attentions:
            patch.delitem(vars(attention), "disentangled_attention_bias")
        np.testing.assert_allclose(fast, parts.entailment.judge(pairs), atol=1e-4)


def test_a_model_without_the_three_labels_is_refused():
    with pytest.raises(ConfigError, match="no entailment model"):
        Vald(entailment_model=Config().embedder).parts.entailment.judge([("A.", "B.")])


def test_of_the_reported_pairs_only_the_hot_dog_is_misjudged(decide, data):
    lines = (data.parent / "cases" / "agreement.jsonl").read_text(encoding="utf-8").splitlines()
    wrong = [
        pair["second"]
        for pair in map(json.loads, lines)
        if (decide(pair["prompt"], pair["first"], pair["second"]).chosen is None) == pair["agree"]
    ]
    assert wrong == ["A hot dog."]
