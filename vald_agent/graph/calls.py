"""Calling the models from a node: on which copies, by when, and with what trace."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime

from langsmith import get_current_run_tree
from langsmith.utils import tracing_is_enabled

from vald_agent.deadline import Deadline
from vald_agent.graph.given import Copy
from vald_agent.graph.plan import Run
from vald_agent.graph.request import Pin
from vald_agent.graph.state import State
from vald_agent.models.protocols import Reply
from vald_agent.result import Usage
from vald_agent.views import PictureView
from vald_agent.waiting import stop_if_caller_left

Copies = list[PictureView | None]


def copies(state: State, run: Run, voting: Copy = 0) -> Copies:
    """What stands in for each picture, with `voting` for those that await a vote."""
    made: Copies = []
    for given, pin in zip(run.request.pictures, state.pins, strict=True):
        stop_if_caller_left()
        which = _which(pin, run, voting)
        made.append(None if which is None else given.copy(pin.seed or 0, which))
    return made


def ask_vlm(run: Run, batch: Sequence[Copies], purpose: str) -> list[Reply]:
    shown = [[copy.picture if copy else None for copy in each] for each in batch]
    final = purpose == "answer"
    return ask(run, lambda: run.request.respond(shown, final), run.config.vlm, purpose=purpose)


def ask(run: Run, calls: Callable[[], list[Reply]], model: str, **metadata: str) -> list[Reply]:
    """All of a request's calls share one deadline."""
    started, deadline = datetime.now(UTC), Deadline(run.config.deadline, run.request.started)
    deadline.check(model)
    with deadline.in_force():
        replies = calls()
    stop_if_caller_left()
    _trace(replies, model, started, metadata)
    return replies


def spent(state: State, replies: Sequence[Reply]) -> Usage:
    return sum((reply.usage for reply in replies), state.usage)


def has_calls_left(state: State, run: Run) -> bool:
    return run.config.max_calls is None or state.usage.calls < run.config.max_calls


def _which(pin: Pin, run: Run, voting: Copy) -> Copy | None:
    match pin.check.action:
        case "pass":
            return run.plan.passing
        case "allow" | "monitor":
            return "original"
        case "repair":
            return voting if pin.view is None else pin.view
    return None


def _trace(replies: list[Reply], model: str, started: datetime, metadata: dict[str, str]) -> None:
    """Counts only, straight to the tracer: LangChain's callbacks would feed the host's streams."""
    parent = get_current_run_tree()
    if parent is None or not tracing_is_enabled():
        return
    for reply in replies:
        tokens = reply.usage.model_dump(include={"input_tokens", "output_tokens"})
        span = parent.create_child(model, "llm", start_time=started)
        span.end(
            outputs={"usage_metadata": tokens | {"total_tokens": sum(tokens.values())}},
            metadata={"ls_model_name": model, "cost": reply.usage.cost, **metadata},
        )
        span.post()
