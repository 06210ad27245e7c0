"""The count that every rule shares: refusals, cut-off calls, and a majority of matches."""

import json
from collections.abc import Callable, Sequence
from typing import Literal

from vald_agent.consolidation.ballot import Ballot, Ruling
from vald_agent.consolidation.coordinates import with_places_as_in
from vald_agent.consolidation.fields import compare_fields
from vald_agent.consolidation.figures import figures_in, unmatched
from vald_agent.consolidation.match import Match
from vald_agent.consolidation.meaning import Meaning
from vald_agent.models.protocols import Reply

Form = Literal["prose", "structured", "refusal", "cut off", "empty"]
Matches = dict[int, list[Match]]
"""For each reply that could be chosen, how it stands against every view."""

_NO_ANSWER: dict[Form, str] = {
    "refusal": "The model refused on {} of {} views.",
    "cut off": "The reply was cut off on {} of {} views.",
}


def form_of(reply: Reply) -> Form:
    """Prose that is cut off still says something, but half a call or document does not."""
    text = reply.text.strip()
    if reply.finish_reason == "content_filter":
        return "refusal"
    if reply.finish_reason == "length":
        if reply.tool_calls or not text:
            return "cut off"
        if reply.structured is None and text.startswith(("{", "[{", '["', "[\n", "```json")):
            return "cut off"
    if reply.structured is not None:
        return "structured"
    return "prose" if text else "empty"


def is_majority(backing: Sequence[bool]) -> bool:
    return 2 * sum(backing) > len(backing)


def vote(ballot: Ballot, meaning: Meaning, compare_texts: Callable[[str, str], Match]) -> Ruling:
    replies, forms = ballot.replies, list(map(form_of, ballot.replies))
    for form, explanation in _NO_ANSWER.items():
        if is_majority(alike := [each == form for each in forms]):
            why = explanation.format(sum(alike), len(alike))
            return Ruling(alike.index(True), alike, len(alike) > 1, why)
    if len(replies) == 1:
        return _alone(ballot)

    def compare(at: int, other: int) -> Match:
        if at == other:
            return Match(agrees=True)
        if forms[at] != forms[other]:
            return Match(agrees=False)
        if forms[at] == "structured":
            return compare_fields(replies[at], replies[other], ballot, meaning)
        text = replies[at].text
        return compare_texts(text, with_places_as_in(text, replies[other].text, ballot.side))

    views = range(len(replies))
    candidates = [at for at in views if forms[at] in ("prose", "structured")]
    return _count(replies, {at: [compare(at, other) for other in views] for at in candidates})


def _alone(ballot: Ballot) -> Ruling:
    [reply] = ballot.replies
    read = unmatched(figures_in(reply.text), figures_in(ballot.prompt))
    if form_of(reply) == "empty":
        return Ruling(None, [False], False, "The only view gave no answer.")
    if form_of(reply) == "structured" or any(figure.is_amount for figure in read):
        why = "One view alone cannot confirm an amount, a tool call or structured output."
        return Ruling(None, [False], False, why)
    return Ruling(0, [True], False, "This is the reply to a single view. No other confirms it.")


def _count(replies: Sequence[Reply], matches: Matches) -> Ruling:
    count = len(replies)
    # Views misread small print alike, so a majority is not enough for an amount.
    sound = {at: row for at, row in matches.items() if not any(m.amounts_differ for m in row)}
    ruling = _best(replies, sound, lambda match: match.agrees)
    # With two views, a third is the better way to settle a detail.
    if ruling is None and count > 2:
        ruling = _best(replies, sound, lambda match: match.agrees or match.mostly_agrees)
    if ruling:
        return ruling
    if len(sound) < len(matches):
        return Ruling(None, [False] * count, not sound, "The views read an amount differently.")
    return Ruling(
        None, [False] * count, False, f"No answer has a majority among the {count} views."
    )


def _best(
    replies: Sequence[Reply], matches: Matches, backs: Callable[[Match], bool]
) -> Ruling | None:
    def backers(at: int) -> list[Match]:
        return [match for other, match in enumerate(matches[at]) if other != at and backs(match)]

    def rank(at: int) -> tuple[float, ...]:
        return (
            not all(match.unconfirmed for match in backers(at)),
            len(backers(at)),
            replies[at].finish_reason != "length",
            -sum(len(match.disputed) for match in backers(at)),
            sum(match.merit for match in backers(at)),
            # No view has checked what is said beside a tool call.
            -len(replies[at].text),
        )

    backing = {at: list(map(backs, row)) for at, row in matches.items()}
    chosen = max((at for at in matches if is_majority(backing[at])), key=rank, default=None)
    if chosen is None:
        return None
    why = f"This is the views' consensus: {sum(backing[chosen])} of {len(replies)} agree with it."
    if disputed := dict.fromkeys(text for match in backers(chosen) for text in match.disputed):
        quoted = " ".join(json.dumps(text[:200], ensure_ascii=False) for text in disputed)
        why += f" They differ on this part, so do not rely on it: {quoted}"
    return Ruling(chosen, backing[chosen], True, why)
