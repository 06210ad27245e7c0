"""Google's generateContent, which takes each field in camelCase or snake_case."""

import re
from typing import Any

from pydantic.alias_generators import to_camel

from vald_agent.models.protocols import Reply
from vald_agent.server.dialects.base import Dialect, Json, as_events, used

_ENDINGS = {"STOP": "stop", "MAX_TOKENS": "length", "MALFORMED_FUNCTION_CALL": "length"}
_STATUSES = {401: "UNAUTHENTICATED", 403: "PERMISSION_DENIED", 429: "RESOURCE_EXHAUSTED"}


class Gemini(Dialect):
    path = re.compile(r":(streamG|g)enerateContent$")

    def streams(self, path: str, request: Json) -> bool:
        return path.endswith(":streamGenerateContent")

    def may_vote(self, request: Json) -> bool:
        settings = _fields(_fields(request).get("generationConfig"))
        modalities = {kind.upper() for kind in settings.get("responseModalities") or ()}
        return settings.get("candidateCount", 1) == 1 and modalities <= {"TEXT"}

    def read(self, whole: Json) -> Reply:
        usage = used(whole.get("usageMetadata"), "promptTokenCount", "candidatesTokenCount")
        if whole.get("promptFeedback", {}).get("blockReason"):
            return Reply("", usage=usage, finish_reason="content_filter")
        [candidate] = whole["candidates"]
        parts = _parts(candidate)
        calls = [part["functionCall"] for part in parts if "functionCall" in part]
        return Reply(
            "".join(part.get("text", "") for part in parts if not part.get("thought")),
            [{"name": c["name"], "args": c.get("args", {}), "id": c.get("id")} for c in calls],
            usage,
            _ENDINGS.get(candidate["finishReason"], "content_filter"),
        )

    def join(self, events: list[Json]) -> Json:
        pieces = [candidate for event in events for candidate in event.get("candidates", ())]
        candidate = {key: value for piece in pieces for key, value in piece.items()}
        candidate["content"] = {"parts": [part for piece in pieces for part in _parts(piece)]}
        return events[0] | events[-1] | {"candidates": [candidate]}

    def write(self, reply: Reply, model: str) -> Json:
        ending = "SAFETY" if reply.finish_reason == "content_filter" else "STOP"
        content = {"role": "model", "parts": [{"text": reply.text}]}
        return {"candidates": [{"content": content, "finishReason": ending, "index": 0}]}

    def stream(self, whole: Json) -> str:
        return as_events([whole])

    def error(self, status: int, message: str, code: str | None) -> Json:
        kind = _STATUSES.get(status, "UNAVAILABLE" if status >= 500 else "INVALID_ARGUMENT")
        return {"error": {"code": status, "message": message, "status": kind}}


def _parts(candidate: Json) -> list[Json]:
    return list(candidate.get("content", {}).get("parts", ()))


def _fields(given: Any) -> Json:
    return {to_camel(name): value for name, value in (given or {}).items() if value is not None}
