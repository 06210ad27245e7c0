"""What every node needs around it: its request, its timing, and a state that is plain data."""

import os
import time
from collections.abc import Callable
from typing import Any

from langchain_core.runnables import RunnableLambda
from langgraph.runtime import get_runtime
from pydantic import TypeAdapter

from vald_agent.errors import ImageError
from vald_agent.graph.intake import load_pictures, prompt_request
from vald_agent.graph.plan import Plan, Run
from vald_agent.graph.request import Request
from vald_agent.graph.state import Progress, State, Update
from vald_agent.hidden import Hidden
from vald_agent.waiting import in_thread

Node = Callable[[State, Run], Update]

_FIRST = "early_detection"
_ANNOUNCED = {"answer_views", "consolidation"}
_UNTIMED = {"triage", "review"}
_PLAIN = TypeAdapter(dict[str, Any])


def bind(node: Node, plan: Plan, *, open_paths: bool) -> RunnableLambda[State, dict[str, Any]]:
    """Models are bound by closure: inside a host's graph, the runtime's context is the host's."""
    name = node.__name__

    def run(state: State) -> dict[str, Any]:
        request = _request(state, plan, first=name == _FIRST, open_paths=open_paths)
        if name in _ANNOUNCED:
            _announce(request, {"stage": name, "views": len(state.views)})
        update = timed(node, state, Run(plan, request))
        found = {key: value for key, value in update.items() if key in Progress.model_fields}
        return {**update, **_PLAIN.dump_python(found), "request": Hidden(request)}

    async def arun(state: State) -> dict[str, Any]:
        return await in_thread(lambda: run(state))

    return RunnableLambda(run, arun, name=name)


def timed(node: Node, state: State, run: Run) -> Update:
    name, started = node.__name__, time.perf_counter()
    update = node(state, run)
    if name in _UNTIMED:
        return update
    before = update.get("timings", state.timings)
    timings = before | {name: before.get(name, 0) + time.perf_counter() - started}
    if result := update.get("result"):
        update["result"] = result.replace(timings=timings)
    return update | Update(timings=timings)


def _request(state: State, plan: Plan, *, first: bool, open_paths: bool) -> Request:
    if state.request:
        return state.request.open()
    context: object = get_runtime().context
    if isinstance(context, Request):
        request = context
    else:
        # JSON cannot make a path object, so only the program's own author can have written one.
        paths = (os.PathLike,) if open_paths else ()
        pictures = load_pictures(plan.parts, state.images, paths=paths)
        prompt = state.prompt if first else state.question
        request = prompt_request(plan.parts, pictures, prompt, context)
    checked = [pin.check.sha256 for pin in state.pins]
    if not first and checked != [given.sha256 for given in request.pictures]:
        raise ImageError("A picture has changed since it was checked. Start the run again.")
    return request


def _announce(request: Request, event: dict[str, Any]) -> None:
    if request.on_progress:
        request.on_progress(event)
    else:
        get_runtime().stream_writer({"vald": event})
