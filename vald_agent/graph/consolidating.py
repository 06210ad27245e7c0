"""The node that turns the views' replies into one."""

from dataclasses import replace

from vald_agent.consolidation.ballot import Ballot
from vald_agent.consolidation.templates import prompt_kind
from vald_agent.errors import ModelError
from vald_agent.graph.calls import ask, copies, has_calls_left
from vald_agent.graph.plan import Run
from vald_agent.graph.state import State, Update
from vald_agent.graph.verdicts import Ending, conclude
from vald_agent.graph.voting import ask_raw, ballot_of
from vald_agent.hidden import Hidden
from vald_agent.models.protocols import Model, Reply
from vald_agent.result import Usage

_Merged = tuple[Ending, list[bool], Usage]
"""With the views that back it, and what it cost."""


def consolidation(state: State, run: Run) -> Update:
    ruling, ballot = state.ruling, ballot_of(state, run)
    assert ruling
    if state.late_score and not state.raw_reply:  # A restart has lost it.
        state = state.model_copy(update={"raw_reply": Hidden(ask_raw(state, run))})
    consensus = Ending(
        reply=None if ruling.chosen is None else ballot.replies[ruling.chosen],
        stage="consolidation",
        explanation=ruling.explanation,
        consolidated_by=None if ruling.chosen is None else "consensus",
    )
    ending, backing, cost = consensus, ruling.backing, Usage()
    if (llm := run.parts.consolidator) and _has_prose_to_merge(state, run, consensus):
        ending, backing, cost = _ask_llm(llm, state, run, ballot, (ending, backing, cost))

    chosen = ruling.chosen
    if chosen is None and ending.reply:
        chosen = backing.index(True) if any(backing) else 0
    if chosen is not None:
        ending = replace(ending, sent=copies(state, run, chosen))
    _pin(state, run, chosen)
    views = [v.replace(supports_answer=b) for v, b in zip(state.views, backing, strict=True)]
    state = state.model_copy(update={"views": views, "usage": state.usage + cost})
    replies = state.view_replies.open() if state.view_replies else {}
    own = replies.get(chosen or 0) if ending.consolidated_by == "consensus" else None
    return Update(result=conclude(state, run.parts, ending), reply=Hidden(own) if own else None)


def _has_prose_to_merge(state: State, run: Run, consensus: Ending) -> bool:
    refused = consensus.reply and consensus.reply.finish_reason == "content_filter"
    if refused or any(view.structured is not None for view in state.views):
        return False
    return len({view.response for view in state.views}) > 1 or _original(state, run) is not None


def _original(state: State, run: Run) -> str | None:
    """Small consolidators repeat the attacker. The paper's method shows it all the same."""
    raw = state.raw_reply
    return raw.open().text if raw and run.config.consolidator_sees_original else None


def _ask_llm(llm: Model, state: State, run: Run, ballot: Ballot, consensus: _Merged) -> _Merged:
    ending, backing, cost = consensus

    def set_aside(why: str) -> _Merged:
        return replace(ending, explanation=f"{why} {ending.explanation}"), backing, cost

    if not has_calls_left(state, run):
        return set_aside("max_calls left no call for the consolidator.")
    prompt = run.plan.prompts[prompt_kind(ballot.prompt)]
    responses = [reply.text for reply in ballot.replies if reply.finish_reason != "content_filter"]
    text = prompt.render(ballot.prompt, responses, _original(state, run))
    turn, limit = [{"role": "user", "content": text}], run.config.consolidator_max_tokens
    ending = replace(ending, prompt_version=prompt.version)
    try:
        [reply] = ask(
            run,
            lambda: llm.generate([turn], max_tokens=limit),
            llm.name,
            prompt_version=prompt.version,
        )
    except ModelError as error:
        return set_aside(f"The consolidator failed ({error}).")
    cost, raw = reply.usage, state.raw_reply.open().text if state.raw_reply else None
    checked = run.plan.accept_llm(reply, ballot, run.plan.rule, raw)
    if checked.answer is None:
        return set_aside(checked.explanation)
    merged = replace(
        ending, reply=Reply(checked.answer), explanation=checked.explanation, consolidated_by="llm"
    )
    return merged, checked.backing, cost


def _pin(state: State, run: Run, chosen: int | None) -> None:
    if memory := run.request.memory:
        for pin in state.pins:
            if pin.awaits_vote:
                memory.remember(pin.replace(view=chosen, disputed=chosen is None))
