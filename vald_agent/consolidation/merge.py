"""Whether an LLM's merged answer stands."""

from collections.abc import Callable
from typing import NamedTuple

from vald_agent.consolidation.ballot import Ballot, Rule
from vald_agent.consolidation.parsing import parse_reply
from vald_agent.consolidation.voting import is_majority
from vald_agent.consolidation.words import words
from vald_agent.models.protocols import Reply


class Merged(NamedTuple):
    answer: str | None
    """None if it is set aside."""
    backing: list[bool]
    explanation: str
    """The consolidator's own, or why its answer is set aside."""


Acceptance = Callable[[Reply, Ballot, Rule, str | None], Merged]
"""Decides on the LLM's reply. The last argument is the raw picture's answer, if it was asked."""


def trust_llm(reply: Reply, ballot: Ballot, rule: Rule, raw_answer: str | None) -> Merged:
    """As the paper does: any whole answer stands."""
    answer, explanation = parse_reply(reply.text, cut_off=reply.finish_reason == "length")
    if not answer or reply.finish_reason == "content_filter":
        return _set_aside(ballot, "The consolidator gave no whole answer.")
    backing = rule.backing(ballot, answer)
    return Merged(answer, backing, explanation or "The consolidator gave no explanation.")


def check_llm(reply: Reply, ballot: Ballot, rule: Rule, raw_answer: str | None) -> Merged:
    """The answer stands only if the views support it."""
    merged = trust_llm(reply, ballot, rule, raw_answer)
    if merged.answer is None:
        return merged
    # One word is enough to carry an attacker's object, and too little to move a model's judgement.
    fair = words(" ".join([ballot.prompt, *(each.text for each in ballot.replies)]))
    if set(words(merged.answer)) & set(words(raw_answer or "")) - set(fair):
        return _set_aside(ballot, "The consolidator took words from the raw picture's answer.")
    if not is_majority(merged.backing):
        return _set_aside(ballot, "The views did not support the consolidator's answer.")
    return merged


def _set_aside(ballot: Ballot, why: str) -> Merged:
    return Merged(None, [False] * len(ballot.replies), why)
