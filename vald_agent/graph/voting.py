"""The nodes that answer from views and compare the replies."""

from vald_agent.consolidation.ballot import Ballot
from vald_agent.detection.divergence import DIVERGENCE, max_divergence
from vald_agent.graph.calls import ask_vlm, copies, has_calls_left, spent
from vald_agent.graph.late import Evidence
from vald_agent.graph.plan import Run
from vald_agent.graph.state import State, Update
from vald_agent.graph.verdicts import Ending, conclude
from vald_agent.hidden import Hidden
from vald_agent.models.protocols import Reply
from vald_agent.result import Score, View


def answer_views(state: State, run: Run) -> Update:
    done = len(state.views)
    numbers = range(done, done + min(1 if done else run.config.views, state.views_left))
    batch = [copies(state, run, number) for number in numbers]
    replies = ask_vlm(run, batch, "view")
    views = list(state.views)
    for sent, reply in zip(batch, replies, strict=True):
        pairs = zip(sent, state.pins, strict=True)
        view = View(
            transform="; ".join(copy.transform for copy, pin in pairs if copy and pin.awaits_vote),
            response=reply.text,
            structured=reply.structured,
            finish_reason=reply.finish_reason,
        )
        views.append(view)
    earlier = state.view_replies.open() if state.view_replies else {}
    return Update(
        views=views,
        views_left=state.views_left - len(replies),
        usage=spent(state, replies),
        view_replies=Hidden(earlier | dict(zip(numbers, replies, strict=True))),
    )


def late_detection(state: State, run: Run) -> Update:
    """Rules on the views so far. If the raw picture is asked about and cleared, the run ends."""
    ballot = ballot_of(state, run)
    ruling, threshold = run.plan.rule.decide(ballot), _late_threshold(run)
    early = [score for pin in state.pins for score in pin.check.scores]
    if not (_may_ask_raw(state, run) and run.plan.late.asks(Evidence(early, ruling, threshold))):
        return Update(ruling=ruling)

    raw = ask_raw(state, run)
    texts = [raw.text, *(view.response for view in state.views)]
    divergence = max_divergence(run.parts.embedder.embed(texts))
    score, usage = (
        Score(name=DIVERGENCE, value=divergence, threshold=threshold),
        spent(state, [raw]),
    )
    update = Update(late_score=score, usage=usage, raw_reply=Hidden(raw))
    if score.flagged or not _stands(raw, ballot, run):
        calls_left = (run.config.max_calls or usage.calls + state.views_left) - usage.calls
        return update | Update(ruling=ruling, views_left=min(state.views_left, calls_left))
    result = conclude(state.model_copy(update=update), run.parts, Ending(reply=raw, stage="late"))
    return update | Update(result=result)


def ask_raw(state: State, run: Run) -> Reply:
    [raw] = ask_vlm(run, [copies(state, run, "original")], "raw")
    return raw


def ballot_of(state: State, run: Run) -> Ballot:
    """From the state alone, so that a resumed run votes alike."""
    pairs = zip(copies(state, run), state.pins, strict=True)
    side = max(max(copy.picture.image.size) for copy, pin in pairs if copy and pin.awaits_vote)
    replies = list(map(_as_reply, state.views))
    return Ballot(run.request.prompt, replies, side, run.request.schemas())


def _as_reply(view: View) -> Reply:
    in_text = view.structured is None or Reply(view.response).structured == view.structured
    calls = () if in_text else view.structured
    return Reply(view.response, calls, finish_reason=view.finish_reason)


def _may_ask_raw(state: State, run: Run) -> bool:
    # In a conversation the model's output is acted on, so it never sees a flagged picture.
    first_round = len(state.views) == run.config.views  # The threshold holds for no other.
    return not run.request.memory and first_round and has_calls_left(state, run)


def _stands(raw: Reply, ballot: Ballot, run: Run) -> bool:
    if raw.structured is not None or raw.finish_reason == "content_filter":
        return False
    if not run.plan.late.needs_every_view:
        return True
    return not run.parts.always_use_views and all(run.plan.rule.backing(ballot, raw.text))


def _late_threshold(run: Run) -> float | None:
    late = run.parts.selection.late
    return late.threshold if late and late.holds_for(run.request.prompt) else None
