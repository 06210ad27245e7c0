"""Calling a LangChain chat model that the user already has."""

from collections.abc import Callable
from typing import Any, cast

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, message_chunk_to_message
from langchain_core.messages.ai import add_ai_message_chunks
from langchain_core.runnables import Runnable

from vald_agent.integrations.targets import ForeignModel, Messages, as_reply
from vald_agent.models.protocols import Reply

ChatModel = Runnable[Any, AIMessage]
Emit = Callable[[AIMessageChunk], None]


def wrapped_target(
    model: ChatModel, options: dict[str, Any], emit: Emit | None, concurrency: int
) -> ForeignModel:
    if tools := options.get("tools"):
        rest = {name: value for name, value in options.items() if name not in ("tools", "stop")}
        model = cast(BaseChatModel, model).bind_tools(tools, **rest)
        options = {name: value for name, value in options.items() if name == "stop"}

    def invoke(messages: Messages, final: bool) -> Reply:
        if final and emit:
            return _join([_forward(chunk, emit) for chunk in model.stream(messages, **options)])
        message = model.invoke(messages, **options)
        return as_reply(message, message)

    async def ainvoke(messages: Messages, final: bool) -> Reply:
        if final and emit:
            return _join([_forward(c, emit) async for c in model.astream(messages, **options)])
        message = await model.ainvoke(messages, **options)
        return as_reply(message, message)

    return ForeignModel(invoke, ainvoke, concurrency, host_sees_final=False)


def as_chunk(message: AIMessage) -> AIMessageChunk:
    if isinstance(message, AIMessageChunk):
        return message
    return AIMessageChunk(**{name: value for name, value in message if name != "type"})


def _forward(message: AIMessage, emit: Emit) -> AIMessageChunk:
    chunk = as_chunk(message)
    emit(chunk.model_copy(update={"chunk_position": None}))  # The verdict is still to come.
    return chunk


def _join(chunks: list[AIMessageChunk]) -> Reply:
    message = cast(AIMessage, message_chunk_to_message(add_ai_message_chunks(*chunks)))
    return as_reply(message, message)
