"""A guarded turn as the message that its caller gets."""

from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.messages.ai import UsageMetadata

from vald_agent.integrations.guard import Turn
from vald_agent.models.protocols import Reply
from vald_agent.result import Usage


def to_message(turn: Turn, native: AIMessage | None, model_name: str) -> AIMessage:
    """`native` is the wrapped model's own form of `turn.reply` or `turn.agreed`."""
    result = turn.result
    if turn.reply:
        message = native or _from_reply(turn.reply, model_name)
    elif result is None or result.answer is None:
        message = _from_reply(Reply(turn.refusal, finish_reason="content_filter"), model_name)
    elif turn.agreed:
        message = _with_text(native or _from_reply(turn.agreed, model_name), result.answer)
    else:
        message = _from_reply(Reply(result.answer), model_name)
    if result is None:
        return message
    metadata = message.response_metadata | {"vald": result.model_dump(mode="json")}
    spent = {} if turn.reply else {"usage_metadata": _usage_metadata(result.usage)}
    return message.model_copy(update={"response_metadata": metadata, **spent})


def _from_reply(reply: Reply, model_name: str) -> AIMessage:
    return AIMessage(
        reply.text,
        tool_calls=[dict(call) for call in reply.tool_calls],
        response_metadata={"model_name": model_name, "finish_reason": reply.finish_reason},
        usage_metadata=_usage_metadata(reply.usage),
    )


def _with_text(message: AIMessage, text: str) -> AIMessage:
    """Keeps the blocks that providers want back beside a tool call, such as signed reasoning."""
    if message.text == text:
        return message
    content: Any = text
    if isinstance(message.content, list):
        kept = [b for b in message.content if isinstance(b, dict) and b.get("type") != "text"]
        content = [*kept, {"type": "text", "text": text}] if text else kept
    return message.model_copy(update={"content": content})


def _usage_metadata(usage: Usage) -> UsageMetadata:
    return UsageMetadata(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        total_tokens=usage.input_tokens + usage.output_tokens,
    )
