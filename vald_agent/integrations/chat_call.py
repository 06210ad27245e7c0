"""One call of `ChatVald`, whole or streamed."""

from dataclasses import dataclass
from typing import Any

from langchain_core.callbacks import BaseCallbackManager
from langchain_core.messages import AIMessage, AIMessageChunk

from vald_agent.conversation.guard import Guard, Host
from vald_agent.conversation.tools import provider_runs_any, schemas_in
from vald_agent.integrations import own, wrapped
from vald_agent.integrations.foreign import Foreign, spans_under
from vald_agent.integrations.messages import Messages, guarded_turn, our_message, with_verdict
from vald_agent.integrations.redaction import unseal
from vald_agent.integrations.wrapped import ChatModel, Emit, as_chunk


@dataclass(frozen=True)
class ChatCall:
    guard: Guard
    model: ChatModel | None
    """None for the model that `vlm` names."""
    messages: Messages
    options: dict[str, Any]
    span: BaseCallbackManager | None
    on_loop: bool
    """Whether the caller is asynchronous."""

    def answer(self, emit: Emit | None = None) -> AIMessage:
        def announce(event: dict[str, Any]) -> None:
            if emit:
                emit(AIMessageChunk(content="", response_metadata={"vald_progress": [event]}))

        parts = self.guard.vald.parts
        if self.model:
            foreign = Foreign(parts.config.max_concurrency, host_sees_final=False)
            send = wrapped.sender(self.model, self.options, emit, foreign, self.on_loop)
        else:
            on_text = (lambda text: emit(AIMessageChunk(content=text))) if emit else None
            send = own.sender(parts, self.options, on_text)
        options = getattr(self.model, "kwargs", {}) | self.options
        host = Host(
            in_process=not self.model and not parts.is_hosted,
            may_vote=not provider_runs_any(options.get("tools") or ()),
            schemas=lambda: schemas_in(options),
            on_progress=announce,
        )
        with spans_under(self.span):
            turn = guarded_turn(self.guard, unseal(self.messages), send, host)
        if turn.reply:
            return with_verdict(turn.reply.native, turn)
        return our_message(turn, parts.config.vlm)

    def stream(self, emit: Emit) -> None:
        streamed = False

        def note(chunk: AIMessageChunk) -> None:
            nonlocal streamed
            streamed = streamed or "vald_progress" not in chunk.response_metadata
            emit(chunk)

        last = self.answer(note)
        if streamed and self.model:  # All but the verdict has gone out.
            verdict = {k: v for k, v in last.response_metadata.items() if k == "vald"}
            last = AIMessage("" if isinstance(last.content, str) else [], response_metadata=verdict)
        elif streamed:
            last = last.model_copy(update={"content": ""})
        emit(as_chunk(last).model_copy(update={"chunk_position": "last"}))
