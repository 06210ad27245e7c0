"""OpenAI's Responses."""

import re
import time
import uuid

from vald_agent.models.completions import parse_arguments
from vald_agent.models.protocols import Reply
from vald_agent.server.dialects.base import Dialect, Json, as_events, used

# A conversation keeps every reply, a background run has none yet, and a prompt can hold tools.
_LASTING = ("conversation", "background", "prompt")
_BOOKKEEPING = {"type", "id", "call_id", "status", "pending_safety_checks"}


class Responses(Dialect):
    path = re.compile(r"/responses/?$")

    def may_vote(self, request: Json) -> bool:
        return not any(request.get(name) for name in _LASTING)

    def stores(self, request: Json) -> bool:
        return request.get("store") is not False

    def read(self, whole: Json) -> Reply:
        if whole.get("error"):
            raise ValueError("the response failed")
        items = whole["output"]
        parts = [part for item in items if item["type"] == "message" for part in item["content"]]
        refusal = "".join(part.get("refusal") or "" for part in parts)
        cause = (whole.get("incomplete_details") or {}).get("reason")
        refused = refusal or cause == "content_filter"
        return Reply(
            refusal or "".join(part.get("text") or "" for part in parts),
            [_call(item) for item in items if item["type"].endswith("_call")],
            used(whole.get("usage")),
            "content_filter" if refused else "length" if cause else "stop",
        )

    def join(self, events: list[Json]) -> Json:
        endings = ("response.completed", "response.incomplete")
        [whole] = (event["response"] for event in events if event.get("type") in endings)
        done = [e["item"] for e in events if e.get("type") == "response.output_item.done"]
        return {**whole, "output": whole.get("output") or done}

    def write(self, reply: Reply, model: str) -> Json:
        part: Json = {"type": "output_text", "text": reply.text, "annotations": []}
        if reply.finish_reason == "content_filter":
            part = {"type": "refusal", "refusal": reply.text}
        name, read, written = uuid.uuid4().hex, reply.usage.input_tokens, reply.usage.output_tokens
        item = {"id": f"msg_{name}", "type": "message", "role": "assistant", "status": "completed"}
        return {
            "id": f"resp_{name}",
            "object": "response",
            "created_at": int(time.time()),
            "model": model,
            "status": "completed",
            "output": [item | {"content": [part]}],
            "tools": [],
            "tool_choice": "auto",
            "parallel_tool_calls": True,
            "usage": {
                "input_tokens": read,
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens": written,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": read + written,
            },
        }

    def stream(self, whole: Json) -> str:
        [item] = whole["output"]
        [part] = item["content"]
        kind, field = part["type"], "text" if "text" in part else "refusal"
        at = {"item_id": item["id"], "output_index": 0, "content_index": 0, "logprobs": []}
        events: Json = {
            "created": {"response": whole | {"status": "in_progress", "output": []}},
            "output_item.added": {"output_index": 0, "item": item | {"content": []}},
            "content_part.added": at | {"part": part | {field: ""}},
            f"{kind}.delta": at | {"delta": part[field]},
            f"{kind}.done": at | {field: part[field]},
            "content_part.done": at | {"part": part},
            "output_item.done": {"output_index": 0, "item": item},
            "completed": {"response": whole},
        }
        numbered = (
            {"type": f"response.{name}", "sequence_number": number} | events[name]
            for number, name in enumerate(events)
        )
        return as_events(numbered, named=True)


def _call(item: Json) -> Json:
    if item["type"] == "function_call":
        name, arguments = item["name"], parse_arguments(item["arguments"])
    else:
        name, arguments = item["type"], {k: v for k, v in item.items() if k not in _BOOKKEEPING}
    return {"name": name, "args": arguments, "id": item.get("call_id")}
