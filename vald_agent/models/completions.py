"""Reading and writing OpenAI's chat completions, as plain data."""

import json
import time
import uuid
from collections.abc import Mapping
from typing import Any

from vald_agent.models.protocols import Reply
from vald_agent.result import Usage


def read_completion(completion: Mapping[str, Any], cost: float | None = None) -> Reply:
    choice, tokens = completion["choices"][0], completion.get("usage") or {}
    message = choice["message"]
    refusal = message.get("refusal")
    usage = Usage(
        calls=1,
        input_tokens=tokens.get("prompt_tokens") or 0,
        output_tokens=tokens.get("completion_tokens") or 0,
        cost=cost,
    )
    return Reply(
        refusal or text_of(message.get("content")),
        [_read_call(call) for call in message.get("tool_calls") or ()],
        usage,
        "content_filter" if refusal else choice.get("finish_reason") or "stop",
        completion,
    )


def write_completion(reply: Reply, model: str) -> dict[str, Any]:
    message: dict[str, Any] = {"role": "assistant", "content": reply.text}
    if reply.tool_calls:
        message["tool_calls"] = [_write_call(call) for call in reply.tool_calls]
    read, written = reply.usage.input_tokens, reply.usage.output_tokens
    return {
        "id": f"chatcmpl-{uuid.uuid4().hex}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": reply.finish_reason}],
        "usage": {
            "prompt_tokens": read,
            "completion_tokens": written,
            "total_tokens": read + written,
        },
    }


def text_of(content: Any) -> str:
    """Some compatible servers reply with a list of parts."""
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    return content or ""


def parse_arguments(arguments: Any) -> Any:
    """Arguments that were cut off stay a string."""
    try:
        return json.loads(arguments or "{}") if isinstance(arguments, str | None) else arguments
    except (ValueError, RecursionError):
        return arguments


def _read_call(call: Mapping[str, Any]) -> dict[str, Any]:
    if function := call.get("function"):
        name, arguments = function["name"], parse_arguments(function.get("arguments"))
    else:
        name, arguments = call["custom"]["name"], {"input": call["custom"]["input"]}
    return {"name": name, "args": arguments, "id": call.get("id")}


def _write_call(call: Mapping[str, Any]) -> dict[str, Any]:
    arguments = call["args"] if isinstance(call["args"], str) else json.dumps(call["args"])
    function = {"name": call["name"], "arguments": arguments}
    return {"id": call["id"], "type": "function", "function": function}
