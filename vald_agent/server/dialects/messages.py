"""Anthropic's Messages."""

import re
import uuid
from collections import defaultdict

from vald_agent.models.completions import parse_arguments, text_of
from vald_agent.models.protocols import Reply
from vald_agent.server.dialects.base import Dialect, Json, as_events, used

_ENDINGS = {
    "refusal": "content_filter",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
}


class Messages(Dialect):
    path = re.compile(r"/v1/messages/?$")

    def may_vote(self, request: Json) -> bool:
        return not (request.get("mcp_servers") or request.get("container"))

    def read(self, whole: Json) -> Reply:
        calls = [block for block in whole["content"] if block["type"] == "tool_use"]
        return Reply(
            text_of(whole["content"]),
            [{"name": call["name"], "args": call["input"], "id": call["id"]} for call in calls],
            used(whole.get("usage")),
            _ENDINGS.get(whole["stop_reason"], "stop"),
        )

    def join(self, events: list[Json]) -> Json:
        blocks = {e["index"]: e["content_block"] for e in events if "content_block" in e}
        pieces: dict[int, str] = defaultdict(str)
        for event in (event for event in events if event["type"] == "content_block_delta"):
            delta = event["delta"]
            pieces[event["index"]] += delta.get("text") or delta.get("partial_json") or ""
        for index, text in pieces.items():
            if blocks[index]["type"] == "text":
                blocks[index]["text"] += text
            elif text:
                blocks[index]["input"] = parse_arguments(text)
        last = [event for event in events if event["type"] == "message_delta"][-1]
        usage = (events[0].get("message", {}).get("usage") or {}) | (last.get("usage") or {})
        return {**last["delta"], "content": list(blocks.values()), "usage": usage}

    def write(self, reply: Reply, model: str) -> Json:
        return {
            "id": f"msg_{uuid.uuid4().hex}",
            "type": "message",
            "role": "assistant",
            "model": model,
            "content": [{"type": "text", "text": reply.text}],
            "stop_reason": "refusal" if reply.finish_reason == "content_filter" else "end_turn",
            "stop_sequence": None,
            "usage": reply.usage.model_dump(include={"input_tokens", "output_tokens"}),
        }

    def stream(self, whole: Json) -> str:
        [block] = whole["content"]
        ending = {name: whole[name] for name in ("stop_reason", "stop_sequence")}
        events: Json = {
            "message_start": {"message": whole | {"content": [], "stop_reason": None}},
            "content_block_start": {"index": 0, "content_block": block | {"text": ""}},
            "content_block_delta": {"index": 0, "delta": block | {"type": "text_delta"}},
            "content_block_stop": {"index": 0},
            "message_delta": {"delta": ending, "usage": whole["usage"]},
            "message_stop": {},
        }
        return as_events(({"type": name} | events[name] for name in events), named=True)

    def error(self, status: int, message: str, code: str | None) -> Json:
        kind = super().error(status, message, code)["error"]["type"]
        kind = "api_error" if status >= 500 else kind
        return {"type": "error", "error": {"type": kind, "message": message}}
