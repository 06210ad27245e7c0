"""LangChain's messages as the plain data that the guard edits, and its replies as ours."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.runtime import get_runtime

from vald_agent.config import Config
from vald_agent.conversation.guard import Guard, Host, Turn
from vald_agent.conversation.reader import Resolver
from vald_agent.models.protocols import Reply
from vald_agent.result import Usage
from vald_agent.vald import Vald

Messages = Sequence[BaseMessage]
Send = Callable[[Sequence[Messages], bool], list[Reply]]

# Each provider's key for why a reply ended, and its words for the two ends that matter.
_REASON_KEYS = ("finish_reason", "stop_reason", "stopReason", "done_reason", "incomplete_details")
_CUT_OFF = ("length", "max_tokens", "max_output_tokens", "context_window")
_REFUSED = ("refusal", "content_filter", "guardrail", "safety", "prohibited", "blocklist", "spii")


def build_guard(config: Config | None, resolver: Resolver | None, fields: dict[str, Any]) -> Guard:
    """`verdict_store` is a setting, or a store itself."""
    by_name = isinstance(fields.get("verdict_store"), str)
    store = None if by_name else fields.pop("verdict_store", None)
    return Guard(Vald(config, **fields), store, resolver, counts_pictures=False)


def guarded_turn(guard: Guard, messages: Messages, send: Send, host: Host) -> Turn:
    plain = [dict(message) for message in messages]

    def edited(conversation: Sequence[Any]) -> list[BaseMessage]:
        return [
            message if fields is before else message.model_copy(update=fields)
            for message, before, fields in zip(messages, plain, conversation, strict=True)
        ]

    outer = (var_child_runnable_config.get() or {}).get("configurable", {})
    host = replace(
        host,
        thread_id=str(outer["thread_id"]) if "thread_id" in outer else None,
        context=getattr(get_runtime(), "context", None) if outer else None,
    )
    return guard.turn(plain, lambda batch, final: send(list(map(edited, batch)), final), host)


def as_reply(message: AIMessage, native: Any) -> Reply:
    tokens: dict[str, Any] = dict(message.usage_metadata or {})
    usage = Usage(
        calls=1,
        input_tokens=tokens.get("input_tokens", 0),
        output_tokens=tokens.get("output_tokens", 0),
        cost=None,
    )
    refusals = [b.get("refusal") for b in message.content_blocks if b["type"] == "refusal"]
    refusal = next(filter(None, [*refusals, message.additional_kwargs.get("refusal")]), "")
    stated = " ".join(str(message.response_metadata.get(key, "")) for key in _REASON_KEYS).lower()
    if refusals or refusal or any(word in stated for word in _REFUSED):
        reason = "content_filter"
    else:
        reason = "length" if any(word in stated for word in _CUT_OFF) else "stop"
    calls = [*message.tool_calls, *message.invalid_tool_calls]
    return Reply(str(message.text or refusal), calls, usage, reason, native)


def with_verdict(message: AIMessage, turn: Turn) -> AIMessage:
    if turn.result is None:
        return message
    verdict = turn.result.model_dump(mode="json")
    inner = message.response_metadata.get("vald")
    if inner and inner["verdict"] in ("repaired", "suspect") and verdict["verdict"] == "clean":
        verdict = inner  # A guard nearer the model met a picture that we did not.
    metadata = message.response_metadata | {"vald": verdict}
    return message.model_copy(update={"response_metadata": metadata})


def our_message(turn: Turn, model_name: str) -> AIMessage:
    """For a turn whose words are not the model's."""
    usage = turn.result.usage if turn.result else Usage()
    ending = {"finish_reason": "content_filter", "vald_refused": True} if turn.refused else {}
    message = AIMessage(
        turn.text,
        response_metadata={"model_name": model_name, "finish_reason": "stop"} | ending,
        usage_metadata=usage_metadata(usage),
    )
    return with_verdict(message, turn)


def is_our_refusal(message: BaseMessage) -> bool:
    return bool(message.response_metadata.get("vald_refused"))


def usage_metadata(usage: Usage) -> Any:
    tokens = usage.model_dump(include={"input_tokens", "output_tokens"})
    return tokens | {"total_tokens": sum(tokens.values())}
