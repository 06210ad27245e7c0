"""An LLM's merged answer stands only if the views support it."""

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


def check_llm(reply: Reply, ballot: Ballot, rule: Rule, raw_answer: str | None) -> Merged:
    def set_aside(why: str) -> Merged:
        return Merged(None, [False] * len(ballot.replies), why)

    answer, explanation = parse_reply(reply.text, cut_off=reply.finish_reason == "length")
    if not answer or reply.finish_reason == "content_filter":
        return set_aside("The consolidator gave no whole answer.")
    # One word is enough to carry an attacker's object, and too little to move a model's judgement.
    fair = words(" ".join([ballot.prompt, *(each.text for each in ballot.replies)]))
    if set(words(answer)) & set(words(raw_answer or "")) - set(fair):
        return set_aside("The consolidator took words from the raw picture's answer.")
    backing = rule.backing(ballot, answer)
    if not is_majority(backing):
        return set_aside("The views did not support the consolidator's answer.")
    return Merged(answer, backing, explanation or "The consolidator gave no explanation.")
