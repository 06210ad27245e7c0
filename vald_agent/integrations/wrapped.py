"""Calling a LangChain chat model that the user already has."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from typing import Any, cast

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, message_chunk_to_message
from langchain_core.messages.ai import add_ai_message_chunks
from langchain_core.runnables import Runnable, RunnableBinding

from vald_agent.deadline import current_deadline
from vald_agent.integrations.foreign import WRAPPED, Foreign
from vald_agent.integrations.messages import Messages, Send, as_reply
from vald_agent.models.protocols import Reply

ChatModel = Runnable[Any, AIMessage]
Emit = Callable[[AIMessageChunk], None]

# What chat models call the settings that ChatVald takes.
_FIELDS = {
    "max_tokens": ("max_tokens", "max_output_tokens", "num_predict", "max_new_tokens"),
    "temperature": ("temperature",),
}


def configured(model: ChatModel, settings: Mapping[str, Any]) -> ChatModel:
    """Some models take a setting only as a field of their own, and fail on it as a keyword."""
    if isinstance(model, RunnableBinding):
        return model.model_copy(update={"bound": configured(model.bound, settings)})
    for name, value in settings.items():
        known = type(model).model_fields if isinstance(model, BaseChatModel) else {}
        if field := next((each for each in _FIELDS[name] if each in known), None):
            model = cast(BaseChatModel, model).model_copy(update={field: value})
        else:
            model = model.bind(**{name: value})
    return model


def name_of(model: object) -> str:
    names = (getattr(model, field, None) for field in ("model_name", "model", "model_id"))
    return next((name for name in names if isinstance(name, str)), type(model).__name__)


def sender(
    model: ChatModel, options: dict[str, Any], emit: Emit | None, foreign: Foreign, on_loop: bool
) -> Send:
    def send(batch: Sequence[Messages], final: bool) -> list[Reply]:
        def invoke(messages: Messages) -> Reply:
            if final and emit:
                with closing(cast(Any, model.stream(messages, **options))) as chunks:
                    return _join([_forward(chunk, emit) for chunk in chunks])
            message = model.invoke(messages, **options)
            return as_reply(message, message)

        async def ainvoke(messages: Messages) -> Reply:
            if final and emit:
                return _join([_forward(c, emit) async for c in model.astream(messages, **options)])
            message = await model.ainvoke(messages, **options)
            return as_reply(message, message)

        if on_loop:
            return foreign.send_on_loop(ainvoke, batch, final)
        return foreign.send(invoke, batch, final)

    return send


def as_chunk(message: AIMessage) -> AIMessageChunk:
    if isinstance(message, AIMessageChunk):
        return message
    return AIMessageChunk(**{name: value for name, value in message if name != "type"})


def _forward(message: AIMessage, emit: Emit) -> AIMessageChunk:
    current_deadline.get().check(WRAPPED)  # Ends a stream that nobody waits for any longer.
    chunk = as_chunk(message)
    emit(chunk.model_copy(update={"chunk_position": None}))  # The verdict is still to come.
    return chunk


def _join(chunks: list[AIMessageChunk]) -> Reply:
    message = cast(AIMessage, message_chunk_to_message(add_ai_message_chunks(*chunks)))
    return as_reply(message, message)
