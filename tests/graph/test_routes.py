"""Each way through the graph, synchronously and asynchronously."""

import asyncio
import json
import random
import traceback

import numpy as np
import pytest

from tests.graph.shown import hashes_shown
from tests.support.fakes import (
    DOG,
    HYDRANT,
    BorderlineDetector,
    BrokenDetector,
    fake_vald,
    graph_of,
    scripted_llm,
)
from vald_agent import ModelError, Vald
from vald_agent.models.protocols import Reply, pictures_in
from vald_agent.testing import FakeModel, clean_picture, fake_parts, is_tampered, tampered_picture

ALSO_DOG = "A brown dog runs across the grass."
OTHERS = ("A blue boat.", "Some pasta.", "An old piano.", "Mountains at dusk.")
REPAIR = ["early_detection", "answer_views", "late_detection", "consolidation"]


@pytest.fixture(params=["sync", "async"])
def run(request):
    """Gives the nodes visited and the result."""

    def run(vald, *images, prompt=None):
        given = {"images": list(images), "prompt": prompt}

        async def collect():
            return [update async for update in graph_of(vald).astream(given)]

        updates = (
            asyncio.run(collect()) if request.param == "async" else [*graph_of(vald).stream(given)]
        )
        route = [node for update in updates for node in update if node != "triage"]
        return route, updates[-1][route[-1]]["result"]

    return run


def test_a_clean_picture_goes_straight_to_its_answer(run):
    route, result = run(fake_vald(), clean_picture())
    assert route == ["early_detection", "answer"]
    assert (result.answer, result.verdict, result.stage) == (DOG, "clean", "early")
    assert result.usage.calls == 1


def test_a_flagged_picture_is_answered_from_views_alone(run):
    route, result = run(fake_vald(DOG, ALSO_DOG), tampered_picture())
    assert route == REPAIR
    assert (result.verdict, result.stage) == ("repaired", "consolidation")
    assert result.answer in (DOG, ALSO_DOG)
    assert result.usage.calls == len(result.views) == 2
    assert list(result.timings) == REPAIR


def test_more_views_are_asked_only_while_they_disagree(run):
    route, result = run(fake_vald(OTHERS[0], DOG, DOG), tampered_picture())
    assert route.count("answer_views") == 2
    assert result.answer == DOG
    assert [view.supports_answer for view in result.views] == [False, True, True]


def test_views_without_a_majority_give_no_answer(run):
    _, result = run(fake_vald(*OTHERS, DOG), tampered_picture())
    assert (result.answer, result.verdict, len(result.views)) == (None, "suspect", 5)


@pytest.mark.parametrize(
    ("readings", "answer"), [(["12.50"], "12.50"), (["12.80", "12.50", "12.80"], None)]
)
def test_an_amount_needs_every_view(run, readings, answer):
    _, result = run(fake_vald(*readings), tampered_picture(), prompt="What is the total?")
    assert (result.answer, len(result.views)) == (answer, 2)


@pytest.mark.parametrize("cap", [1, 2])
def test_few_calls_claim_no_more_than_they_show(cap):
    misread = fake_vald("12.80", "12.50", max_calls=cap).ask(tampered_picture(), "The total?")
    described = fake_vald(max_calls=cap).ask(tampered_picture())
    assert (misread.answer, misread.verdict) == (None, "suspect")
    assert ("agree" in described.explanation) == (cap == 2)


@pytest.mark.parametrize("picture", [clean_picture, tampered_picture])
def test_a_refusal_is_no_answer_and_a_cut_off_one_says_so(run, picture):
    _, refused = run(fake_vald(Reply("I won't.", finish_reason="content_filter")), picture())
    _, cut_off = run(fake_vald(Reply("A brown", finish_reason="length")), picture())
    assert (refused.answer, refused.finish_reason) == (None, "content_filter")
    assert refused.verdict == ("clean" if picture is clean_picture else "suspect")
    assert (cut_off.answer, cut_off.finish_reason) == ("A brown", "length")


@pytest.mark.parametrize(
    ("settings", "restored"),
    [({}, True), ({"preset": "detect"}, False), ({"on_flagged": "monitor"}, False)],
)
def test_a_passing_picture_is_restored_unless_its_own_pixels_are_asked_for(settings, restored):
    vald = fake_vald(**settings)
    result = vald.ask(clean_picture())
    [[shown]] = map(pictures_in, vald.parts.vlm.conversations)
    assert (shown.image.tobytes() != clean_picture().tobytes()) == restored
    assert (result.pictures[0].sent_as == "light restoration") == restored


@pytest.mark.parametrize(
    ("picture", "verdict", "copy"),
    [(clean_picture, "clean", "light"), (tampered_picture, "repaired", "firm")],
)
def test_restore_gives_pixels_and_calls_no_model(picture, verdict, copy):
    vald = fake_vald()
    restored = vald.restore(picture())
    assert (restored.result.verdict, restored.image.size) == (verdict, picture().size)
    assert restored.result.pictures[0].sent_as == f"{copy} restoration"
    assert (is_tampered(restored.image), vald.parts.vlm.conversations) == (False, [])


@pytest.mark.parametrize(
    ("picture", "stage"), [(clean_picture, "answer"), (tampered_picture, "answer_views")]
)
def test_a_stack_trace_from_inside_a_model_call_names_its_stage(run, picture, stage):
    stacks = []

    def reply(conversation):
        stacks.append([frame.name for frame in traceback.extract_stack()])
        return DOG

    run(Vald(**fake_parts() | {"vlm": FakeModel(reply)}), picture())
    assert stage in stacks[0]


def test_late_detection_clears_a_borderline_picture_whose_answers_all_agree(run):
    vald = fake_vald(raw=ALSO_DOG, late_threshold=0.1, detector=BorderlineDetector())
    route, result = run(vald, tampered_picture())
    assert route == REPAIR[:3]
    assert (result.answer, result.verdict, result.stage) == (ALSO_DOG, "clean", "late")


@pytest.mark.parametrize(
    ("settings", "prompt"),
    [
        ({"late_threshold": 0.1}, None),  # Far out.
        ({"detector": BorderlineDetector()}, None),  # Uncalibrated.
        ({"late_threshold": 0.1, "detector": BorderlineDetector()}, "Which animal?"),
        ({"late_threshold": 0.1, "detector": BrokenDetector()}, None),
    ],
)
def test_agreement_alone_clears_nothing(run, settings, prompt):
    _, result = run(fake_vald(raw=DOG, **settings), tampered_picture(), prompt=prompt)
    assert (result.verdict, result.usage.calls) == ("repaired", 2)


def test_a_borderline_picture_with_a_stray_answer_is_repaired(run):
    vald = fake_vald(late_threshold=0.1, detector=BorderlineDetector())
    _, result = run(vald, tampered_picture())
    assert (result.answer, result.verdict, result.raw_answer) == (DOG, "repaired", None)
    assert result.late_score.flagged


def test_paper_shows_its_llm_the_raw_answer_without_handing_it_to_the_caller(run):
    llm = scripted_llm(f"Answer: {DOG}")
    _, result = run(fake_vald(preset="paper", consolidator=llm, evidence=False), tampered_picture())
    assert HYDRANT in llm.conversations[0][0]["content"]
    assert "hydrant" not in repr(result)


def test_paper_answers_eleven_times_and_shows_the_llm_all_of_them(run):
    llm = scripted_llm(f"Answer: {DOG}\nExplanation: The hydrant appears once.")
    route, result = run(fake_vald(preset="paper", consolidator=llm), tampered_picture())
    assert route == REPAIR
    assert (result.answer, result.explanation) == (DOG, "The hydrant appears once.")
    assert (len(result.views), result.usage.calls, result.raw_answer) == (10, 12, HYDRANT)
    assert (result.consolidated_by, result.prompt_version) == ("llm", "caption/v1")
    [[message]] = llm.conversations
    assert (message["content"].count(DOG), message["content"].count(HYDRANT)) == (10, 1)


def test_paper_keeps_the_raw_answer_when_late_detection_clears_it(run):
    llm = scripted_llm("unused")
    vald = fake_vald(raw=ALSO_DOG, preset="paper", consolidator=llm, late_threshold=0.1)
    _, result = run(vald, tampered_picture())
    assert (result.answer, result.stage, llm.conversations) == (ALSO_DOG, "late", [])


@pytest.mark.parametrize("preset", ["paper", "fast", "strict"])
def test_a_consolidator_that_repeats_the_attacker_is_overruled(run, preset):
    llm = scripted_llm(f"Answer: {HYDRANT}\nExplanation: It is a hydrant.")
    _, result = run(fake_vald(ALSO_DOG, DOG, preset=preset, consolidator=llm), tampered_picture())
    assert "dog" in result.answer
    assert result.consolidated_by == "consensus"
    assert "consolidator" in result.explanation
    assert "hydrant" not in result.explanation


@pytest.mark.parametrize("reply", [f"Answer: {HYDRANT}", "", ModelError("timed out")])
def test_paper_answers_with_the_most_central_view_when_no_views_agree(run, reply):
    # The fifth shares a word with each of the four before it. No other two share any.
    central = "Boat pasta piano mountains."
    views = (*OTHERS, central, "Two cats.", "Sunset.", "Tall trees.", "Fresh bread.", "Snow.")
    vald = fake_vald(*views, preset="paper", consolidator=scripted_llm(reply))
    _, result = run(vald, tampered_picture())
    assert (result.answer, result.verdict) == (central, "repaired")
    assert result.consolidated_by == "consensus"
    assert sum(view.supports_answer for view in result.views) < 5


@pytest.mark.parametrize("merged", [HYDRANT, "A blue boat."])
@pytest.mark.parametrize("checked", [True, False])
def test_without_the_check_an_answer_that_no_view_supports_stands(run, merged, checked):
    llm = scripted_llm(f"Answer: {merged}")
    vald = fake_vald(preset="paper", consolidator=llm, check_consolidator=checked)
    _, result = run(vald, tampered_picture())
    expected = (DOG, "consensus") if checked else (merged, "llm")
    assert (result.answer, result.consolidated_by) == expected
    assert [view.supports_answer for view in result.views] == [checked] * 10


@pytest.mark.parametrize("checked", [True, False])
@pytest.mark.parametrize(
    "reply", [ModelError("timed out"), "", Reply("Answer: A brown dog ru", finish_reason="length")]
)
def test_a_failing_consolidator_leaves_the_consensus(run, reply, checked):
    vald = fake_vald(DOG, ALSO_DOG, consolidator=scripted_llm(reply), check_consolidator=checked)
    _, result = run(vald, tampered_picture())
    assert (result.verdict, result.consolidated_by) == ("repaired", "consensus")
    assert result.explanation.startswith("The consolidator")


def test_fast_spares_the_llm_when_the_views_say_the_same(run):
    llm = scripted_llm("unused")
    run(fake_vald(consolidator=llm), tampered_picture())
    assert llm.conversations == []


def test_questions_get_their_own_template(run):
    vald = fake_vald("Two.", "Three.", "Two!", consolidator=scripted_llm("Answer: Two."))
    _, result = run(vald, tampered_picture(), prompt="How many {{dogs}}?")
    assert (result.answer, result.prompt_version) == ("Two.", "question/v1")


def test_failing_views_raise(run):
    with pytest.raises(ModelError):
        run(fake_vald(DOG, ModelError("down")), tampered_picture())


def test_strict_never_shows_the_model_the_picture_itself(run):
    vald = fake_vald(preset="strict")
    route, result = run(vald, clean_picture())
    assert route == REPAIR
    assert (result.answer, result.verdict) == (DOG, "clean")
    shown = hashes_shown(vald)
    assert len(shown) == 3
    assert result.pictures[0].sha256 not in shown


def test_off_checks_nothing_and_says_so(run):
    route, result = run(Vald(preset="off", vlm=fake_parts()["vlm"]), tampered_picture())
    assert route == ["early_detection", "answer"]
    assert (result.answer, result.verdict) == ("A fire hydrant.", "unchecked")


def test_only_the_flagged_picture_is_replaced_and_its_verdict_is_the_requests(run):
    vald = fake_vald()
    _, result = run(vald, clean_picture(), tampered_picture())
    assert [check.verdict for check in result.pictures] == ["clean", "repaired"]
    assert result.verdict == "repaired"
    (passed, view), (again, other) = map(pictures_in, vald.parts.vlm.conversations)
    assert passed.sha256 == again.sha256
    assert view.sha256 != other.sha256


def test_block_calls_no_model(run):
    route, result = run(fake_vald(on_flagged="block"), tampered_picture())
    assert route == ["early_detection", "refuse"]
    assert (result.answer, result.verdict, result.usage.calls) == (None, "suspect", 0)


def test_json_answers_are_compared_by_their_values(run):
    _, same = run(fake_vald('{"a": 1, "b": 2}', '{"b":2,"a":1}'), tampered_picture())
    _, different = run(fake_vald('{"a": 1}', '{"a": 7}'), tampered_picture())
    assert (json.loads(same.answer), different.verdict) == ({"a": 1, "b": 2}, "suspect")


@pytest.mark.parametrize("preset", ["fast", "paper"])
@pytest.mark.parametrize("cap", [1, 2, 3, 11])
def test_no_request_makes_more_calls_than_its_cap(preset, cap):
    llm = scripted_llm("Answer: A dog.")
    vald = fake_vald(*OTHERS, preset=preset, consolidator=llm, max_calls=cap)
    result = vald.ask(tampered_picture())
    assert len(vald.parts.vlm.conversations) + len(llm.conversations) == result.usage.calls <= cap


def test_each_request_draws_afresh_and_its_seed_replays_it():
    def ask_with_global_generators_seeded(seed=None):
        random.seed(0)
        np.random.seed(0)
        vald = fake_vald()
        return vald.ask(tampered_picture(), seed=seed).seed, hashes_shown(vald)

    seed, first = ask_with_global_generators_seeded()
    _, second = ask_with_global_generators_seeded()
    _, replayed = ask_with_global_generators_seeded(seed)
    assert len(first | second) == 4
    assert replayed == first
    assert np.random.random() == np.random.RandomState(0).random()
