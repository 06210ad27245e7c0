"""The one place where a run's findings become its result."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from vald_agent.graph.state import State
from vald_agent.models.protocols import Reply
from vald_agent.parts import Parts
from vald_agent.result import PictureCheck, Result, Stage, Verdict, worst
from vald_agent.views import PictureView


@dataclass(frozen=True, kw_only=True)
class Ending:
    reply: Reply | None = None
    """What goes to the caller, if anything may."""
    sent: Sequence[PictureView | None] = ()
    """The copies from which it came."""
    stage: Stage = "early"
    explanation: str | None = None
    consolidated_by: Literal["llm", "consensus"] | None = None
    prompt_version: str | None = None


def conclude(state: State, parts: Parts, ending: Ending) -> Result:
    reply = ending.reply
    refused = reply is None or reply.finish_reason == "content_filter"
    checks = _checks(state, ending, answered=not refused)
    # A dropped picture stays suspect, but has had no part in the answer.
    verdicts: list[Verdict] = ["repaired" if c.action == "drop" else c.verdict for c in checks]
    raw = state.raw_reply.open().text if state.raw_reply and parts.config.evidence else None
    return findings(state, parts).replace(
        answer=reply.text if reply and not refused else None,
        verdict=worst(verdicts) if reply else "suspect",
        finish_reason=reply.finish_reason if reply else "content_filter",
        stage=ending.stage,
        explanation=f"The model refused. {reply.text}" if reply and refused else ending.explanation,
        pictures=checks,
        consolidated_by=ending.consolidated_by,
        raw_answer=raw,
        prompt_version=ending.prompt_version,
    )


def findings(state: State, parts: Parts) -> Result:
    """The result of a run that asks for no answer."""
    return Result(
        verdict=worst(pin.check.verdict for pin in state.pins),
        pictures=[pin.check for pin in state.pins],
        views=state.views,
        late_score=state.late_score,
        timings=state.timings,
        usage=state.usage,
        preset=parts.config.preset,
        models=parts.model_names(),
        calibration=parts.detector.name if parts.detector else None,
        seed=state.run_seed,
    )


def restoration(
    state: State, parts: Parts, copies: Sequence[PictureView], firm: Sequence[bool]
) -> Result:
    """The result of a run whose answer is the copies themselves."""
    pairs = zip(state.pins, firm, strict=True)
    pins = [pin.with_check(action="repair" if is_firm else "pass") for pin, is_firm in pairs]
    ending = Ending(reply=Reply(""), sent=copies)
    return conclude(state.model_copy(update={"pins": pins}), parts, ending).replace(answer=None)


def unchecked(parts: Parts, why: str) -> Result:
    """For a request in which nothing could be checked."""
    return findings(State(), parts).replace(explanation=why, seed=None)


def with_unchecked(result: Result) -> Result:
    """For a request in which something went to the model unchecked, beside these pictures."""
    return result.replace(verdict=worst([result.verdict, "unchecked"]))


def _checks(state: State, ending: Ending, *, answered: bool) -> list[PictureCheck]:
    checks = []
    for pin, copy in zip(state.pins, ending.sent or [None] * len(state.pins), strict=True):
        check = pin.check.replace(sent_as=(copy.transform or None) if copy else None)
        if check.action == "repair" and ending.stage == "late":
            check = check.replace(verdict="clean", action="pass")
        elif check.action == "repair" and check.flagged and answered:
            check = check.replace(verdict="repaired")
        checks.append(check)
    return checks
