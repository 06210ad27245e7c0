"""One guarded turn of a conversation, for the chat model and the middleware alike."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from langchain_core.callbacks import BaseCallbackManager
from langchain_core.messages import BaseMessage
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.stores import ByteStore
from langgraph.runtime import get_runtime

from vald_agent.errors import ImageError
from vald_agent.graph.request import Request, Responder, Shown
from vald_agent.graph.screening import choose_seed, first_result
from vald_agent.integrations.memory import BoundedStore, ThreadHistory
from vald_agent.integrations.reader import Reader, Resolver
from vald_agent.integrations.targets import Target
from vald_agent.integrations.transcript import Transcript
from vald_agent.models.protocols import Reply
from vald_agent.result import Result, worst
from vald_agent.steps import Steps, call
from vald_agent.vald import Vald

REFUSAL = "I can't answer that: the picture may have been tampered with."


@dataclass
class Host:
    """What the caller lends to a turn."""

    on_progress: Callable[[dict[str, Any]], None]
    verdicts: Mapping[str, Any] = field(default_factory=dict)
    callbacks: BaseCallbackManager | None = None
    """The span that ours belong under, if it is not the current one."""


@dataclass
class Turn:
    result: Result | None
    """None if the conversation holds no picture."""
    reply: Reply | None = None
    """The model's own reply, if it stands as it is."""
    agreed: Reply | None = None
    """A view's reply, if every view made its tool calls or gave its structured output."""
    refusal: str = REFUSAL
    verdicts: dict[str, Any] = field(default_factory=dict)


class Guard:
    def __init__(
        self, vald: Vald, verdict_store: ByteStore | None, resolver: Resolver | None
    ) -> None:
        self.vald, self._reader = vald, Reader(vald.parts, resolver)
        self._store = BoundedStore() if verdict_store is None else verdict_store

    def turn(
        self,
        messages: Sequence[BaseMessage],
        target: Target,
        host: Host,
    ) -> Steps[Turn]:
        config, transcript = self.vald.config, Transcript(messages)
        if not transcript.attachments:
            return Turn(None, (yield from _send(target, messages)))
        untouched = config.on_flagged == "monitor" and target.takes_any_block
        try:
            yield from transcript.read(self._reader)
        except ImageError as error:
            if not untouched:
                raise
            return Turn(self._unchecked(str(error)), (yield from _send(target, messages)))

        keep_opaque = untouched or config.attachments == "unchecked"
        if not keep_opaque and (new := [held for held in transcript.opaque if held.new]):
            why = (
                f"{new[0].name} was blocked, because it can carry pixels that cannot be checked. "
                "Set attachments='unchecked' to pass it, or resolve_attachment to check it."
            )
            return Turn(self._unchecked(why), refusal=why)

        def render(shown: Shown) -> Sequence[BaseMessage]:
            if untouched:
                return messages
            return transcript.showing(shown, target.url_of, keep_opaque=keep_opaque)

        if not transcript.pictures:
            result = (
                self._unchecked("No attachment could be checked.") if transcript.opaque else None
            )
            return Turn(result, (yield from _send(target, render([]))))
        turn = yield from self._check_and_answer(transcript, target, render, host)
        if turn.result and keep_opaque and transcript.opaque:
            turn.result = turn.result.replace(verdict=worst([turn.result.verdict, "unchecked"]))
        return turn

    def _check_and_answer(
        self,
        transcript: Transcript,
        target: Target,
        render: Callable[[Shown], Sequence[BaseMessage]],
        host: Host,
    ) -> Steps[Turn]:
        pictures, detector = transcript.pictures, self.vald.parts.detector
        outer = (var_child_runnable_config.get() or {}).get("configurable", {})
        history = ThreadHistory(
            self._store,
            detector.name if detector else "",
            str(outer["thread_id"]) if "thread_id" in outer else None,
            host.verdicts,
            new={picture.sha256 for picture, attachment in pictures if attachment.new},
        )
        request = Request(
            pictures=[picture for picture, _ in pictures],
            names=[attachment.name for _, attachment in pictures],
            prompt=transcript.question,
            responder=Responder(
                lambda batch, final: target.send([render(shown) for shown in batch], final),
                lambda batch, final: target.asend([render(shown) for shown in batch], final),
            ),
            history=history,
            on_progress=host.on_progress,
            host_context=getattr(get_runtime(), "context", None) if outer else None,
        )
        result = yield from self.vald.run(request, callbacks=host.callbacks)
        acts = result.answer is not None and any(v.action is not None for v in result.views)
        agreed = request.view_reply if acts else None
        return Turn(result, request.final_reply, agreed, verdicts=history.updates)

    def _unchecked(self, why: str) -> Result:
        parts = self.vald.parts
        return first_result(parts, [], choose_seed(parts)).replace(explanation=why)


def _send(target: Target, messages: Sequence[BaseMessage]) -> Steps[Reply]:
    [reply] = yield from call(target.send, target.asend, [messages], True)
    return reply
