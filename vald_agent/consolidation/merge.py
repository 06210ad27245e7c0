"""One answer from the views' responses: the LLM's if the views support it, else their consensus."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from vald_agent.consolidation.consensus import Panel
from vald_agent.consolidation.parsing import parse_reply
from vald_agent.models.protocols import Reply


class Merged(NamedTuple):
    answer: str | None
    by: Literal["llm", "consensus"] | None
    explanation: str


def by_consensus(panel: Panel, because: str = "") -> Merged:
    count = len(panel.responses)
    if panel.majority is None:
        return Merged(None, None, f"{because}No answer has a majority among the {count} views.")
    votes = sum(panel.agreement(panel.majority))
    why = f"{because}This is the views' consensus: {votes} of {count} agree with it."
    return Merged(panel.majority, "consensus", why)


def by_llm(panel: Panel, reply: Reply, raw_answer: str | None) -> Merged:
    answer, explanation = parse_reply(reply.text, cut_off=reply.finish_reason == "length")
    if not answer:
        return by_consensus(panel, "The consolidator gave no whole answer. ")
    if not panel.supports(answer, raw_answer):
        return by_consensus(panel, "The views did not support the consolidator's answer. ")
    return Merged(answer, "llm", explanation or "The consolidator gave no explanation.")


def by_unanimity(panel: Panel, actions: Sequence[Any]) -> Merged:
    """Tool calls and structured output cannot be merged, and a program acts on them unread."""
    if any(action != actions[0] for action in actions):
        return Merged(None, None, "The views disagree on the tool calls or structured output.")
    why = f"All {len(actions)} views agree on the tool calls or structured output."
    last = panel.responses[-1]
    # Prose beside a tool call needs the views' backing like any other.
    stands = not last.strip() or Reply(last).action == actions[0]
    return Merged(last if stands else panel.majority or "", "consensus", why)
