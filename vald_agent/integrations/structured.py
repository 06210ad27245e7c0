"""Structured output by the wrapped model's own method, with the guard in the model's place."""

from collections.abc import AsyncIterator, Iterator
from operator import itemgetter
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.runnables import (
    Runnable,
    RunnableGenerator,
    RunnableLambda,
    RunnableMap,
    RunnablePassthrough,
)

from vald_agent.integrations.messages import is_our_refusal


class _RefusedError(Exception):
    """Keeps our refusal from a parser, which would take it for malformed output."""


def structured(
    model: Runnable[Any, Any], parser: Runnable[Any, Any], *, include_raw: bool
) -> Runnable[Any, Any]:
    """Our refusal parses to None."""
    parse = RunnableGenerator(_unless_refused, _aunless_refused) | parser
    nothing: list[Runnable[Any, None]] = [RunnableLambda(lambda _: None)]
    if not include_raw:
        return (model | parse).with_fallbacks(nothing, exceptions_to_handle=(_RefusedError,))
    parse_or_none = parse.with_fallbacks(nothing, exceptions_to_handle=(_RefusedError,))
    parsed = RunnablePassthrough.assign(
        parsed=itemgetter("raw") | parse_or_none, parsing_error=lambda _: None
    )
    failed = RunnablePassthrough.assign(parsed=lambda _: None)
    return RunnableMap(raw=model) | parsed.with_fallbacks([failed], exception_key="parsing_error")


def _unless_refused(messages: Iterator[BaseMessage]) -> Iterator[BaseMessage]:
    yield from filter(_is_answer, messages)


async def _aunless_refused(messages: AsyncIterator[BaseMessage]) -> AsyncIterator[BaseMessage]:
    async for message in messages:
        if _is_answer(message):
            yield message


def _is_answer(message: BaseMessage) -> bool:
    if is_our_refusal(message):
        raise _RefusedError
    return "vald" in message.response_metadata or "vald_progress" not in message.response_metadata
