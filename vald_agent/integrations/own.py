"""Calling the model that `vlm` names, which reads and writes OpenAI's form."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, convert_to_openai_messages

from vald_agent.errors import ContextOverflow
from vald_agent.integrations.messages import Messages, Send, usage_metadata
from vald_agent.models.protocols import OnText, Reply
from vald_agent.parts import Parts

# What providers want back on the next turn of a tool loop.
_KEPT = ("refusal", "reasoning_content", "thinking_blocks", "provider_specific_fields")
_OPENAIS_OWN = ("text", "image_url", "input_audio", "thinking", "redacted_thinking")


class _Overflow(ContextOverflow, ContextOverflowError):
    """LangChain's middleware summarises a conversation when it meets its own class."""


def sender(parts: Parts, options: dict[str, Any], on_text: OnText | None) -> Send:
    def send(batch: Sequence[Messages], final: bool) -> list[Reply]:
        conversations = [[turn for m in messages for turn in _turns(m)] for messages in batch]
        try:
            replies = parts.vlm.generate(conversations, on_text if final else None, **options)
        except ContextOverflow as error:
            raise _Overflow(str(error), error.status, code=error.code) from None
        return [replace(reply, native=_message(reply, parts.config.vlm)) for reply in replies]

    return send


def tool_choice(choice: Any) -> Any:
    if choice is True or choice == "any":
        return "required"
    if isinstance(choice, str) and choice not in ("auto", "none", "required"):
        return {"type": "function", "function": {"name": choice}}
    return choice or None


def _turns(message: BaseMessage) -> list[dict[str, Any]]:
    """LangChain's converter drops keys that it does not know, so it gets one piece at a time."""
    listed = isinstance(message.content, list)
    [turn] = convert_to_openai_messages(
        [message.model_copy(update={"content": ""}) if listed else message]
    )
    turn |= {key: value for key in _KEPT if (value := message.additional_kwargs.get(key))}
    if isinstance(message, AIMessage) and (calls := _calls(message, turn.get("tool_calls", []))):
        turn["tool_calls"] = calls
    results, content = [], []
    for block in message.content if listed else ():
        if isinstance(block, dict) and block.get("type") == "tool_result":
            result = {"role": "tool", "tool_call_id": block.get("tool_use_id")}
            results.append(result | {"content": _content(block.get("content", ""))})
        elif not (isinstance(block, dict) and block.get("type") in ("tool_use", "tool_call")):
            content += _content([block])
    if content:
        turn["content"] = content
    return results if results and not content else [*results, turn]


def _content(blocks: Any) -> Any:
    if isinstance(blocks, str):
        return blocks
    converted: list[Any] = []
    for block in blocks:
        if isinstance(block, str):
            converted.append({"type": "text", "text": block})
        elif not isinstance(block, dict) or block.get("type") in _OPENAIS_OWN:
            converted.append(block)
        elif block.get("type") in ("input_image", "computer_screenshot") and "image_url" in block:
            hints = {key: block[key] for key in ("detail",) if key in block}
            converted.append(
                {"type": "image_url", "image_url": {"url": block["image_url"]} | hints}
            )
        else:
            [turn] = convert_to_openai_messages([HumanMessage([block])], text_format="block")
            keys = (block.get("extras") or {}) | block
            kept = {key: keys[key] for key in ("cache_control",) if key in keys}
            converted += [each | kept for each in turn["content"]]
    return converted


def _calls(message: AIMessage, valid: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """With those that were cut off, and with what the provider put beside each."""
    cut_off = [
        {"type": "function", "id": c["id"], "function": {"name": c["name"], "arguments": c["args"]}}
        for c in message.invalid_tool_calls
    ]
    as_received = {call.get("id"): call for call in message.additional_kwargs.get("tool_calls", [])}
    return [as_received.get(call["id"], {}) | call for call in [*valid, *cut_off]]


def _message(reply: Reply, model_name: str) -> AIMessage:
    said = reply.native["choices"][0]["message"] if isinstance(reply.native, dict) else {}
    calls = [dict(call) for call in reply.tool_calls]
    return AIMessage(
        reply.text,
        additional_kwargs={key: said[key] for key in (*_KEPT, "tool_calls") if said.get(key)},
        tool_calls=[call for call in calls if isinstance(call["args"], dict)],
        invalid_tool_calls=[
            call | {"args": args if isinstance(args := call["args"], str) else json.dumps(args)}
            for call in calls
            if not isinstance(call["args"], dict)
        ],
        response_metadata={"model_name": model_name, "finish_reason": reply.finish_reason},
        usage_metadata=usage_metadata(reply.usage),
    )
