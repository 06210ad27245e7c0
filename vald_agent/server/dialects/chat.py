"""OpenAI's Chat Completions."""

import re
from collections import defaultdict
from collections.abc import Iterator

from vald_agent.models.completions import read_completion, text_of, write_completion
from vald_agent.models.protocols import Reply
from vald_agent.server.dialects.base import Dialect, Json, as_events

DONE = "data: [DONE]\n\n"


class Chat(Dialect):
    path = re.compile(r"/chat/completions/?$")

    def may_vote(self, request: Json) -> bool:
        one_text = (request.get("n") or 1) == 1 and request.get("modalities") in (None, ["text"])
        legacy = request.get("functions")
        return one_text and not legacy and request.get("web_search_options") is None

    def stores(self, request: Json) -> bool:
        return bool(request.get("store"))

    def read(self, whole: Json) -> Reply:
        return read_completion(whole)

    def join(self, events: list[Json]) -> Json:
        choices = [choice for event in events for choice in event.get("choices") or ()]
        deltas = [choice.get("delta") or {} for choice in choices]
        calls: dict[object, Json] = defaultdict(lambda: defaultdict(str))
        for piece in (piece for delta in deltas for piece in delta.get("tool_calls") or ()):
            call = calls[piece.get("index", piece.get("id"))]
            for name, text in (piece.get("function") or piece.get("custom") or {}).items():
                call["arguments" if name == "input" else name] += text or ""
        message = {
            "content": "".join(text_of(delta.get("content")) for delta in deltas),
            "refusal": "".join(delta.get("refusal") or "" for delta in deltas),
            "tool_calls": [{"function": call} for call in calls.values()],
        }
        ending = [choice["finish_reason"] for choice in choices if choice.get("finish_reason")][-1]
        choice = {"message": message, "finish_reason": ending}
        return {"choices": [choice], "usage": events[-1].get("usage")}

    def write(self, reply: Reply, model: str) -> Json:
        return write_completion(reply, model)

    def stream(self, whole: Json) -> str:
        return as_events(chunk for chunk in chunks_of(whole) if chunk["choices"]) + DONE


def chunks_of(whole: Json) -> Iterator[Json]:
    """A completion as a stream would have brought it. The last chunk has only the usage."""
    [choice] = whole["choices"]
    said = {name: value for name, value in choice["message"].items() if value}
    text, calls = said.pop("content", ""), said.pop("tool_calls", [])
    # Reasoning goes first, and alone: other protocols close one block before the next opens.
    deltas = [said, {"content": text}] if said.keys() - {"role"} else [said | {"content": text}]
    deltas += [{"tool_calls": [call | {"index": index}]} for index, call in enumerate(calls)]
    yield from (chunk_of(whole, delta) for delta in deltas)
    yield chunk_of(whole, {}, choice["finish_reason"])
    yield chunk_of(whole, {}) | {"choices": [], "usage": whole.get("usage")}


def chunk_of(whole: Json, delta: Json, finish_reason: str | None = None) -> Json:
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    head = {name: whole[name] for name in ("id", "created", "model")}
    return head | {"object": "chat.completion.chunk", "choices": [choice]}
