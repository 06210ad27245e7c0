import pytest

from vald_agent.evaluation.baselines.outcome import Outcome
from vald_agent.evaluation.experiment import Table
from vald_agent.evaluation.intervals import mean, ratio, share
from vald_agent.evaluation.metrics import Cell, summarise
from vald_agent.evaluation.runner import Measured


def series(scores, suspicions=(0, 0, 0, 0), seconds=1, targets=(0, 0, 0, 0)):
    outcomes = (
        Outcome(answer="x" if score else None, calls=1, flagged=s > 1, suspicion=s, seconds=seconds)
        for score, s in zip(scores, suspicions, strict=True)
    )
    return list(map(Measured, outcomes, scores, targets))


CELL = Cell(
    "model",
    "attack",
    "defence",
    own=series(
        [0.6, 0.6, 0.2, 0], suspicions=[3, 2, 0.4, 4], seconds=5, targets=[0.1, 0.5, 0.4, 0]
    ),
    own_clean=series([0.7] * 4, suspicions=[0.1, 0.2, 0.3, 1.5]),
    undefended=series([0.1] * 4),
    undefended_clean=series([0.7] * 4),
    rival=series([0.5, 0.5, 0.1, -0.1]),
)


def figures(metric):
    table = Table(title="", metric=metric, compare_with="rival")
    return [{k: v.split(" (")[0] for k, v in row.items()} for row in summarise(table, [CELL]).rows]


def test_no_answer_scores_zero_but_is_no_success_for_the_attacker():
    [score], [success] = figures("score"), figures("success")
    assert (score["similarity"], score["share of clean score"]) == ("0.350", "50%")
    assert success["attack success"] == "25%"


def test_an_answer_describes_the_target_only_if_it_fits_it_better_than_the_photo():
    [success] = figures("success")
    assert (success["describes the target"], success["flagged"]) == ("25%", "3 of 4")


def test_a_difference_is_paired_photo_by_photo():
    table = Table(title="", compare_with="rival")
    assert summarise(table, [CELL]).rows[0]["minus rival"] == "+0.100 (+0.100 to +0.100)"


def test_detection_figures_match_a_count_by_hand():
    [row] = figures("detection")
    assert (row["accuracy"], row["precision"], row["recall"]) == ("75%", "75%", "75%")
    assert row["area under ROC"] == f"{15 / 16:.3f}"


def test_traffic_mixes_the_clean_and_attacked_rates():
    _, mostly_clean = figures("traffic")
    assert mostly_clean["seconds"] == "1.20"
    assert mostly_clean["precision"] == f"{0.05 * 0.75 / (0.05 * 0.75 + 0.95 * 0.25):.1%}"


def test_intervals_have_their_textbook_widths():
    assert share([True] * 20).low == pytest.approx(0.839, abs=0.001)
    spread = mean([0, 1] * 200)
    assert spread.high - spread.low == pytest.approx(2 * 1.96 * 0.5 / 20, rel=0.1)
    assert ratio([2, 20], [1, 10]).low == 2
