"""The work of each stage after early detection. Each takes the result so far and extends it."""

import json
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from vald_agent import network
from vald_agent.consolidation.claims import prompt_kind
from vald_agent.consolidation.consensus import Panel
from vald_agent.consolidation.merge import Merged, by_consensus, by_llm, by_unanimity
from vald_agent.detection.divergence import DIVERGENCE, max_divergence
from vald_agent.errors import ModelError
from vald_agent.graph.request import Request, Shown
from vald_agent.graph.spans import traced
from vald_agent.models.protocols import Reply
from vald_agent.parts import Parts
from vald_agent.result import Result, Score, Verdict, View, worst
from vald_agent.steps import P, Steps, T, call


@dataclass
class Stages:
    parts: Parts
    request: Request
    result: Result

    def answer(self) -> Steps[None]:
        if (
            not any(self._raw()) and not self.request.history
        ):  # Only a conversation goes on without.
            self.refuse()
            return
        [reply] = yield from self._respond([self._raw()], "answer", final=True)
        self.request.final_reply = reply
        self._settle(answer=reply.text)

    def refuse(self) -> None:
        self._update(verdict="suspect", explanation="A flagged picture was blocked.")

    def answer_views(self) -> Steps[None]:
        done = len(self.result.views)
        count = min(1 if done else self.parts.config.views, self._calls_left())
        rounds = [self._view(index) for index in range(done, done + count)]
        replies = yield from self._respond([shown for _, shown in rounds], "view")
        self.request.view_reply = replies[-1]
        views = [
            View(
                transform=transform,
                response="" if reply.finish_reason == "content_filter" else reply.text,
                action=reply.action,
            )
            for (transform, _), reply in zip(rounds, replies, strict=True)
        ]
        self._update(views=[*self.result.views, *views])

    def detect_late(self) -> Steps[None]:
        """Sets the answer if the raw picture is cleared. Its reply goes nowhere else."""
        if not self._may_ask_raw():
            return
        [raw] = yield from self._respond([self._raw()], "raw")
        self.request.raw_reply = raw
        divergence = max_divergence(self._panel.embeddings([raw.text, *self._panel.responses]))
        score = Score(name=DIVERGENCE, value=divergence, threshold=self._late_threshold())
        self._update(late_score=score, raw_answer=raw.text if self.parts.config.evidence else None)
        if self._clears(score, raw):
            checks = [
                check.replace(verdict="clean", action="pass") if check.action == "repair" else check
                for check in self.result.pictures
            ]
            self._update(pictures=checks)
            self._settle(answer=raw.text, stage="late")

    def wants_views(self) -> bool:
        config, done, panel = self.parts.config, len(self.result.views), self._panel
        if done >= config.max_views or not self._calls_left():
            return False
        # Tool calls and numbers must be unanimous, which further views cannot bring about.
        if actions := self._actions():
            agreed = by_unanimity(panel, actions).answer is not None
            answer = json.dumps(actions[0], ensure_ascii=False) if agreed else ""
        elif panel.majority is None:
            return not panel.disputes_figures
        else:
            answer = panel.majority
        # The next view is the sharp one.
        return done == config.views and bool(panel.figures_read(answer))

    def consolidate(self) -> Steps[None]:
        if actions := self._actions():
            merged = by_unanimity(self._panel, actions)
            backing = [merged.answer is not None] * len(actions)
        else:
            merged = yield from self._merge_prose()
            backing = self._panel.agreement(merged.answer or "")
        views = zip(self.result.views, backing, strict=True)
        self._settle(
            answer=merged.answer,
            stage="consolidation",
            consolidated_by=merged.by,
            explanation=merged.explanation,
            views=[view.replace(supports_answer=backs) for view, backs in views],
        )

    @cached_property
    def _panel(self) -> Panel:
        responses = [view.response for view in self.result.views]
        request, rule = self.request, self.parts.config.consensus_rule
        return Panel(responses, request.prompt, self.parts.embedder, request.embeddings, rule)

    def _actions(self) -> list[object]:
        actions = [view.action for view in self.result.views]
        return actions if any(action is not None for action in actions) else []

    def _merge_prose(self) -> Steps[Merged]:
        config, llm, panel = self.parts.config, self.parts.consolidator, self._panel
        if llm is None or (panel.identical and config.late_detection != "always"):
            return by_consensus(panel)
        if not self._calls_left():
            return by_consensus(panel, "max_calls left no call for the consolidator. ")
        raw = self.request.raw_reply.text if self.request.raw_reply else None
        # Small consolidators repeat the attacker. The paper's method shows it all the same.
        shown = self.result.raw_answer if config.late_detection == "always" else None
        prompt = self.parts.prompts[prompt_kind(self.request.prompt)]
        turn = [
            {"role": "user", "content": prompt.render(self.request.prompt, panel.responses, shown)}
        ]
        self._update(prompt_version=prompt.version)
        asking = self._in_time(
            llm.generate, llm.agenerate, [turn], max_tokens=config.consolidator_max_tokens
        )
        try:
            [reply] = yield from traced(asking, llm.name, prompt_version=prompt.version)
        except ModelError as error:
            return by_consensus(panel, f"The consolidator failed ({error}). ")
        self._update(usage=self.result.usage + reply.usage)
        return by_llm(panel, reply, raw)

    def _may_ask_raw(self) -> bool:
        config = self.parts.config
        # In a conversation the model's output is acted on, so it never sees a flagged picture.
        if self.request.history or not self._calls_left():
            return False
        if len(self.result.views) != config.views:  # The threshold holds for the first round only.
            return False
        if config.late_detection != "borderline":
            return config.late_detection == "always"
        if self.parts.always_use_views:
            return False
        scores = [score for check in self.result.pictures for score in check.scores]
        borderline = self._late_threshold() is not None and all(s.clearable for s in scores)
        return borderline and not self._actions() and self._panel.majority is not None

    def _clears(self, score: Score, raw: Reply) -> bool:
        if score.flagged or raw.action is not None:
            return False
        return self.parts.config.late_detection == "always" or all(self._panel.agreement(raw.text))

    def _late_threshold(self) -> float | None:
        late = self.parts.selection.late
        return (
            late.threshold
            if late and late.prompt_kind == prompt_kind(self.request.prompt)
            else None
        )

    def _raw(self) -> Shown:
        pairs = zip(self.request.pictures, self.result.pictures, strict=True)
        return [None if check.action == "drop" else picture for picture, check in pairs]

    def _view(self, index: int) -> tuple[str, Shown]:
        shown, transforms = list(self._raw()), []
        for at, (picture, check) in enumerate(zip(shown, self.result.pictures, strict=True)):
            if picture and check.action == "repair":
                view = self.request.views(picture, self.parts.config, self.result.seed)[index]
                shown[at] = view.picture
                transforms.append(view.transform)
        return "; ".join(transforms), shown

    def _respond(
        self, batch: Sequence[Shown], purpose: str, *, final: bool = False
    ) -> Steps[list[Reply]]:
        asking = self._in_time(*self.request.responder, batch, final)
        replies = yield from traced(asking, self.result.models["vlm"], purpose=purpose)
        self._update(usage=sum((reply.usage for reply in replies), self.result.usage))
        return replies

    def _in_time(
        self,
        run: Callable[P, T],
        arun: Callable[P, Awaitable[T]],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> Steps[T]:
        """A call that shares the request's deadline with those before it."""
        ends = self.request.started + self.parts.config.deadline

        def timed() -> T:
            with network.ending_at(ends):
                return run(*args, **kwargs)

        async def atimed() -> T:
            with network.ending_at(ends):
                return await arun(*args, **kwargs)

        return call(timed, atimed)

    def _calls_left(self) -> int:
        config = self.parts.config
        return (config.max_calls or config.max_views + 2) - self.result.usage.calls

    def _settle(self, answer: str | None, **fields: object) -> None:
        """Records the answer, and the verdicts that follow from it."""
        checks = [
            check.replace(verdict="repaired")
            if check.flagged and check.action == "repair" and answer is not None
            else check
            for check in self.result.pictures
        ]
        # A dropped picture stays suspect, but has had no part in the answer.
        verdicts: list[Verdict] = ["repaired" if c.action == "drop" else c.verdict for c in checks]
        verdict = "suspect" if answer is None else worst(verdicts)
        self._update(answer=answer, verdict=verdict, pictures=checks, **fields)

    def _update(self, **fields: object) -> None:
        self.result = self.result.replace(**fields)
