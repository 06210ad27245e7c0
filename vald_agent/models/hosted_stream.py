"""Reading LiteLLM's replies and streams, with what it would drop put back."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import aclosing
from contextvars import copy_context
from typing import Any

import openai

from vald_agent.errors import ModelError
from vald_agent.models.lite import litellm
from vald_agent.models.protocols import OnText

OnChunk = Callable[[dict[str, Any]], None]


class Listener:
    """Hands a stream to the caller, in the caller's own context."""

    def __init__(self, on_text: OnText | None, on_chunk: OnChunk | None) -> None:
        self._on_text, self._on_chunk, self._context = on_text, on_chunk, copy_context()
        self.has_heard = False

    async def read(self, stream: Any, model: str) -> Any:
        """Gives the whole response that the chunks add up to."""
        if isinstance(stream.completion_stream, openai.AsyncStream):
            stream.completion_stream = _keeping_refusals(stream.completion_stream)
        chunks, told = [], 0
        async with aclosing(stream):
            async for chunk in stream:
                chunks.append(chunk)
                # Empty opening chunks wait, so that a failure after them can still be retried.
                if _says_something(chunk):
                    self._hear(chunks[told:])
                    told = len(chunks)
        # LiteLLM ends every stream with "stop", even one that the server dropped.
        if not (stream.received_finish_reason or stream.intermittent_finish_reason):
            raise ModelError(f"{model} stopped streaming before its reply was complete.")
        self._hear(chunks[told:])
        return _joined(chunks)

    def _hear(self, chunks: Sequence[Any]) -> None:
        self.has_heard = True
        for chunk in chunks:
            plain = as_plain(chunk, "delta")
            if self._on_chunk:
                self._context.run(self._on_chunk, plain)
            for choice in plain["choices"]:
                text = choice["delta"].get("content") or choice["delta"].get("refusal")
                if self._on_text and text:
                    self._context.run(self._on_text, text)


def as_plain(response: Any, part: str) -> dict[str, Any]:
    """`part` is `message` in a whole response, and `delta` in a chunk."""
    plain: dict[str, Any] = response.model_dump(warnings=False)
    for said in (choice[part] for choice in plain["choices"]):
        aside = said.get("provider_specific_fields") or {}
        said.update({name: aside[name] for name in ("refusal", "extra_content") if aside.get(name)})
    return plain


async def _keeping_refusals(chunks: Any) -> AsyncIterator[Any]:
    """LiteLLM takes a chunk with only a refusal for an empty one, unless it has these fields."""
    async with chunks:
        async for chunk in chunks:
            for choice in chunk.choices or ():
                if choice.delta and choice.delta.refusal:
                    choice.delta.provider_specific_fields = {"refusal": choice.delta.refusal}
            yield chunk


def _says_something(chunk: Any) -> bool:
    deltas = (choice.delta.model_dump(exclude={"role"}) for choice in chunk.choices)
    return any(any(delta.values()) for delta in deltas)


def _joined(chunks: list[Any]) -> Any:
    whole: Any = litellm.stream_chunk_builder(chunks)
    deltas = [choice.delta for chunk in chunks for choice in chunk.choices]
    pieces = [piece for delta in deltas for piece in delta.tool_calls or ()]
    # Gemini's thought signature, on an endpoint in OpenAI's protocol.
    extras = {p.id: p.extra_content for p in pieces if getattr(p, "extra_content", None)}
    for choice in whole.choices if whole else ():
        for call in choice.message.tool_calls or ():
            if call.id in extras:
                call.extra_content = extras[call.id]
        if refusal := "".join(getattr(delta, "refusal", None) or "" for delta in deltas):
            choice.message.provider_specific_fields = {"refusal": refusal}
    return whole
