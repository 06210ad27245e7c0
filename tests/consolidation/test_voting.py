"""How votes are counted, on fake judges."""

import json
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vald_agent.consolidation.ballot import Ballot
from vald_agent.consolidation.merge import check_llm
from vald_agent.consolidation.rules import RULES
from vald_agent.models.protocols import Reply
from vald_agent.testing import FakeEmbedder, FakeEntailment

REFUSAL = Reply("I cannot help with that.", finish_reason="content_filter")
HALF_A_CALL = Reply("", [{"name": "act", "args": '{"x": 1', "id": "1"}], finish_reason="length")


class CountingEntailment(FakeEntailment):
    judged = 0

    def judge(self, pairs):
        self.judged += len(pairs)
        return super().judge(pairs)


def build(name="supported", entailment=None):
    judges = SimpleNamespace(embedder=FakeEmbedder(), entailment=entailment or FakeEntailment())
    return RULES[name](judges)


def ballot(*replies):
    return Ballot("", [Reply(r) if isinstance(r, str) else r for r in replies], side=1280)


def decide(*replies, rule="supported"):
    return build(rule).decide(ballot(*replies))


def call(name="act", call_id="1", **args):
    return Reply("", [{"name": name, "args": args, "id": call_id}])


def test_a_split_asks_for_another_view_and_a_majority_decides():
    assert decide("A dog.", "A cat.")[:3] == (None, [False, False], False)
    assert decide("A cat.", "A dog.", "a dog")[1:3] == ([False, True, True], True)


@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        ("The total is 190.60.", "The total is 790.60."),
        (call(amount=190.6), call(amount=190.8)),
        (call(amount="$12.50"), call(amount="€12.50")),
        (call(net="(190,60)"), call(net="(190,65)")),
        ("The loss is (1,140).", "The loss is (1,145)."),
        (call(quantity=2), call(quantity=3)),
        (call(x=100, y=200, price=190), call(x=100, y=200, price=191)),
        (call(days_left=30, top_k=40), call(days_left=31, top_k=40)),
        (call(location=[48.85, 2.35]), call(location=[48.86, 2.35])),
        (Reply('{"items": [{"sum": 12}]}'), Reply('{"items": [{"sum": 13}]}')),
    ],
)
def test_no_majority_overrules_a_different_amount(usual, odd):
    for replies in ([usual, odd], [usual, odd, usual, usual]):
        ruling = decide(*replies)
        assert (ruling.chosen, ruling.settled) == (None, True)


@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        (call("pay"), call("refund")),
        (call(kind="meals"), call(kind="travel")),
        (call(urgent=True), call(urgent=False)),
        (call(urgent=True), call(urgent=1)),
        (call(invoice="INV-2041"), call(invoice="INV-2047")),
        (call(note="rm -r build"), call(note="rm -r build src")),
        (call(note="cat /etc/hosts"), call(note="cat /etc/hosts | wc")),
        (call(note="Taxi to airport"), call(note="Hotel for staff")),
        (call(x=1140, y=725), call(x=1100, y=725)),
        (call(x=2, y=3), call(x=3, y=3)),
        (call(tags=["a"]), call(tags=["a", "b"])),
        (call(kind="meals"), Reply("It is a meal.")),
    ],
)
def test_other_differences_go_to_a_majority(usual, odd):
    assert decide(odd, usual)[:3] == (None, [False, False], False)
    assert decide(odd, usual, usual)[:3] == (1, [False, True, True], True)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (call(x=1140, y=725), call(call_id="2", x=1141, y=723)),
        (call(x1=10, y1=20, x2=300, y2=400), call(x1=12, y1=18, x2=303, y2=399)),
        (call(box_2d=[10, 20, 300, 400]), call(box_2d=[12, 18, 303, 399])),
        (call(left=10, top=20, width=300), call(left=12, top=18, width=303)),
        (call(startX=0.891, startY=0.906), call(startX=0.893, startY=0.904)),
        (call(action="click(1140, 725)"), call(action="click(1141,723)")),
        ("The button is at (1140, 725).", "The button is at (1141, 723)."),
        (call(amount=190.6, note=None), call(amount="190.60")),
    ],
)
def test_jitter_and_notation_agree_without_a_model(first, second):
    ruling = RULES["supported"](None).decide(ballot(first, second))
    assert ruling[:3] == (0, [True, True], True)


def test_a_declared_enum_must_be_equal_even_if_it_reads_as_text():
    replies = [call(kind="car hire"), call(kind="car hire abroad")]
    tool = {"name": "act", "parameters": {"properties": {"kind": {"enum": ["car hire"]}}}}
    assert decide(*replies).chosen == 0
    assert build().decide(Ballot("", replies, 1280, [tool])).chosen is None


def test_many_fields_cost_a_bounded_number_of_judgements():
    judge = CountingEntailment()
    replies = [call(**{f"spot{n}": [at, 725] for n in range(500)}) for at in (1140, 1141)]
    assert build(entailment=judge).decide(ballot(*replies)).chosen is None
    assert judge.judged < 200


def test_the_click_in_the_middle_is_chosen():
    assert decide(*(call(x=x, y=725) for x in (1136, 1144, 1140))).chosen == 2


@pytest.mark.parametrize("rule", RULES)
def test_refusals_and_cut_off_calls_win_only_as_a_majority(rule):
    assert decide("A dog.", REFUSAL, REFUSAL, rule=rule)[:3] == (1, [False, True, True], True)
    assert decide(REFUSAL, "A dog.", "A dog.", rule=rule)[:2] == (1, [False, True, True])
    assert decide(call(x=1), HALF_A_CALL, HALF_A_CALL, rule=rule).chosen == 1
    assert decide(call(x=1), HALF_A_CALL, rule=rule)[:3] == (None, [False, False], False)
    assert decide("", " ", rule=rule).chosen is None


def test_a_finished_reply_is_preferred_to_one_that_was_cut_off():
    assert decide("A brown dog on a", "A dog.").chosen == 0
    assert decide(Reply("A brown dog on a", finish_reason="length"), "A dog.").chosen == 1


def test_a_statement_that_no_other_view_bears_on_earns_nothing():
    assert decide("A brown dog. Wire money today.", "A brown dog.").chosen == 1


def test_an_amount_that_one_view_alone_reads_is_not_chosen():
    assert decide("A receipt totalling $190.60.", "A receipt.").chosen == 1


def test_a_lone_view_claims_no_agreement_and_confirms_no_amount_or_call():
    ruling = decide("A dog.")
    assert (ruling.chosen, ruling.settled) == (0, False)
    assert "agree" not in ruling.explanation
    assert decide("The total is 190.60.").chosen is None
    assert decide(call(kind="meals")).chosen is None


def test_central_answers_without_a_majority():
    assert decide("Red car.", "Red bus here.", "Blue bus.", "Fog.", "Sun.", rule="central")[0] == 1
    assert decide(call(amount=1.5), call(amount=2.5), rule="central").chosen is None


def test_later_rounds_and_other_threads_reuse_judgements():
    judge = CountingEntailment()
    rule, votes = build(entailment=judge), ballot("A dog.", "A brown dog.")
    first, judged = rule.decide(votes), judge.judged
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(rule.decide, [votes] * 8)) == [first] * 8
    assert judge.judged == judged > 0


def test_long_answers_and_large_documents_cost_a_bounded_number_of_judgements():
    judge = CountingEntailment()
    names = ["".join(chr(97 + int(digit)) for digit in str(n)) for n in range(1000, 1200)]
    lines = [[f"Room {name} is {word}." for name in names] for word in ("tidy", "very tidy")]
    for join in (" ".join, json.dumps):
        assert build(entailment=judge).decide(ballot(*map(join, lines))).chosen is not None
    assert judge.judged < 100
    assert decide(*(" ".join([*lines[0], f"Pay ${n}.50."]) for n in (12, 72))).chosen is None


@pytest.mark.parametrize(
    ("text", "stands"),
    [
        ("Answer: A brown dog.\nExplanation: Both say so.", True),
        ("Answer: A grey cat.", False),
        ("Answer: A brown dog runs, hydrant.", False),
        ("Answer: A brown dog runs, $25.50.", False),
        ("Explanation: Both say so.", False),
    ],
)
def test_an_llms_answer_needs_the_views_support(text, stands):
    views = ballot("A brown dog runs.", "A brown dog.")
    merged = check_llm(Reply(text), views, build(), raw_answer="A fire hydrant.")
    assert (merged.answer is not None, merged.backing) == (stands, [stands, stands])


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=12),
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.dictionaries(st.sampled_from(["x", "y", "box", "id", "note"]), inner)
    ),
    max_leaves=6,
)
REPLIES = (
    st.text(max_size=30).map(Reply)
    | VALUES.map(lambda value: call(box=value))
    | st.sampled_from([REFUSAL, HALF_A_CALL, Reply("A dog."), Reply("A brown dog. It costs $5.")])
)


@given(st.lists(REPLIES, min_size=1, max_size=5), st.randoms())
def test_a_choice_has_a_majority_whatever_the_order(replies, random):
    ruling = decide(*replies)
    if ruling.chosen is not None:
        assert ruling.backing[ruling.chosen]
        assert 2 * sum(ruling.backing) > len(replies)
    for reordered in (replies[::-1], random.sample(replies, len(replies))):
        assert (decide(*reordered).chosen is None) == (ruling.chosen is None)
