"""The count that every rule shares: refusals, cut-off calls, and a majority of matches."""

from collections.abc import Callable, Sequence
from typing import Literal

from vald_agent.consolidation.ballot import Ballot, Ruling
from vald_agent.consolidation.fields import compare_fields
from vald_agent.consolidation.figures import figures_in, unmatched
from vald_agent.consolidation.match import Match
from vald_agent.consolidation.meaning import Meaning
from vald_agent.models.protocols import Reply

Form = Literal["prose", "structured", "refusal", "cut off", "empty"]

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
        if forms[at] != forms[other]:
            return Match(agrees=False)
        if forms[at] == "structured":
            return compare_fields(replies[at], replies[other], ballot.side, meaning)
        return compare_texts(replies[at].text, replies[other].text)

    views = range(len(replies))
    candidates = [at for at in views if forms[at] in ("prose", "structured")]
    return _count(replies, {at: {o: compare(at, o) for o in views if o != at} for at in candidates})


def _alone(ballot: Ballot) -> Ruling:
    [reply] = ballot.replies
    read = unmatched(figures_in(reply.text), figures_in(ballot.prompt))
    if form_of(reply) == "empty":
        return Ruling(None, [False], False, "The only view gave no answer.")
    if form_of(reply) == "structured" or any(figure.is_amount for figure in read):
        why = "One view alone cannot confirm an amount, a tool call or structured output."
        return Ruling(None, [False], False, why)
    return Ruling(0, [True], False, "This is the reply to a single view. No other confirms it.")


def _count(replies: Sequence[Reply], matches: dict[int, dict[int, Match]]) -> Ruling:
    count = len(replies)

    def backing(at: int) -> list[bool]:
        return [other == at or matches[at][other].agrees for other in range(count)]

    def rank(at: int) -> tuple[float, ...]:
        backers = [match for match in matches[at].values() if match.agrees]
        return (
            not all(match.unconfirmed for match in backers),
            len(backers),
            replies[at].finish_reason != "length",
            -sum(match.asides for match in backers),
            sum(match.merit for match in backers),
            # No view has checked what is said beside a tool call.
            -len(replies[at].text),
        )

    # Views misread small print alike, so a majority is not enough for an amount.
    sound = [at for at in matches if not any(m.amounts_differ for m in matches[at].values())]
    chosen = max((at for at in sound if is_majority(backing(at))), key=rank, default=None)
    if chosen is None:
        misread = len(sound) < len(matches)
        why = "The views read an amount differently." if misread else _no_majority(count)
        return Ruling(None, [False] * count, misread and not sound, why)
    why = f"This is the views' consensus: {sum(backing(chosen))} of {count} agree with it."
    if any(match.asides for match in matches[chosen].values() if match.agrees):
        why += " They differ on a lesser detail, so do not rely on every one."
    return Ruling(chosen, backing(chosen), True, why)


def _no_majority(count: int) -> str:
    return f"No answer has a majority among the {count} views."
