"""The graph's nodes: each reads the state, runs one stage and writes the state back."""

import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from langgraph.runtime import get_runtime

from vald_agent.graph.intake import Intake
from vald_agent.graph.request import Request
from vald_agent.graph.review import review
from vald_agent.graph.screening import Policy, choose_seed, first_result, screen
from vald_agent.graph.stages import Stages
from vald_agent.graph.state import State
from vald_agent.parts import Parts
from vald_agent.result import Result
from vald_agent.steps import Steps

Update = dict[str, Any]


class Nodes:
    def __init__(self, parts: Parts, policy: Policy, *, open_paths: bool) -> None:
        self._parts, self._policy = parts, policy
        self._intake = Intake(parts, open_paths=open_paths)

    def early_detection(self, state: State) -> Update:
        run, seed = uuid.uuid4().hex, choose_seed(self._parts, state.get("seed"))
        request = self._intake.start(state, run)
        started = time.perf_counter()
        checks = screen(self._parts, self._policy, request, seed)
        timings = {"early_detection": time.perf_counter() - started}
        result = first_result(self._parts, checks, seed).replace(timings=timings)
        # Each key is written, because a thread still holds its previous run.
        return {"run": run, "draft": result.model_dump(), "result": None, "wants_views": False}

    def review(self, state: State) -> Update:
        request, draft = self._intake.resume(state), Result.model_validate(state["draft"])
        checks = review(request, draft.pictures)
        request.started = time.monotonic()  # The reviewer's time is not the models'.
        return {"draft": draft.replace(pictures=checks).model_dump()}

    def refuse(self, state: State) -> Update:
        with self._stage(state, "refuse") as stages:
            stages.refuse()
        return self._finish(state, stages)

    def answer(self, state: State) -> Steps[Update]:
        with self._stage(state, "answer") as stages:
            yield from stages.answer()
        return self._finish(state, stages)

    def answer_views(self, state: State) -> Steps[Update]:
        with self._stage(state, "answer_views", announce=True) as stages:
            yield from stages.answer_views()
        return {"draft": stages.result.model_dump()}

    def late_detection(self, state: State) -> Steps[Update]:
        with self._stage(state, "late_detection") as stages:
            yield from stages.detect_late()
            wants_views = stages.wants_views()
        if stages.result.answer is not None:
            return self._finish(state, stages)
        return {"draft": stages.result.model_dump(), "wants_views": wants_views}

    def consolidation(self, state: State) -> Steps[Update]:
        with self._stage(state, "consolidation", announce=True) as stages:
            yield from stages.consolidate()
        return self._finish(state, stages)

    @contextmanager
    def _stage(self, state: State, name: str, *, announce: bool = False) -> Iterator[Stages]:
        request, draft = self._intake.resume(state), Result.model_validate(state["draft"])
        if announce:
            _announce(request, {"stage": name, "views": len(draft.views)})
        stages, started = Stages(self._parts, request, draft), time.perf_counter()
        yield stages
        spent = draft.timings.get(name, 0) + time.perf_counter() - started
        stages.result = stages.result.replace(timings=draft.timings | {name: spent})

    def _finish(self, state: State, stages: Stages) -> Update:
        self._intake.finish(state["run"])
        return {"result": stages.result}


def _announce(request: Request, event: dict[str, Any]) -> None:
    if request.on_progress:
        request.on_progress(event)
    else:
        get_runtime().stream_writer({"vald": event})
