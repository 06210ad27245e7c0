"""Replies and errors in OpenAI's shapes."""

import json
import time
import uuid
from dataclasses import dataclass, field
from typing import Any

from fastapi.responses import JSONResponse
from langchain_core.messages import AIMessage

from vald_agent.errors import ImageError, ModelError

_ERROR_TYPES = {401: "authentication_error", 429: "rate_limit_error"}
# An upstream's 401 or 404 is about our settings, not the client's request.
_UPSTREAM_STATUSES = {400: 400, 413: 400, 422: 400, 408: 504, 429: 429, 504: 504}


def public_verdict(result: dict[str, Any] | None) -> dict[str, Any]:
    """No scores, views or seed: they would tell an attacker how close they came."""
    result = result or {"verdict": "unchecked", "pictures": []}
    pictures = [{key: p[key] for key in ("sha256", "verdict")} for p in result["pictures"]]
    return {"verdict": result["verdict"], "pictures": pictures}


@dataclass
class Completion:
    model: str
    id: str = field(default_factory=lambda: f"chatcmpl-{uuid.uuid4().hex}")
    created: int = field(default_factory=lambda: int(time.time()))

    def whole(self, reply: AIMessage) -> dict[str, Any]:
        choice = {"message": _content(reply), "finish_reason": _finish_reason(reply)}
        return self._envelope("chat.completion", choice) | _verdict(reply) | _usage(reply)

    def piece(self, text: str) -> str:
        return self._event({"delta": {"role": "assistant", "content": text}, "finish_reason": None})

    def ending(self, reply: AIMessage, *, with_usage: bool) -> str:
        choice = {"delta": _content(reply), "finish_reason": _finish_reason(reply)}
        usage = self._event(None, **_usage(reply)) if with_usage else ""
        return self._event(choice, **_verdict(reply)) + usage + "data: [DONE]\n\n"

    def _event(self, choice: dict[str, Any] | None, **fields: Any) -> str:
        return event(self._envelope("chat.completion.chunk", choice) | fields)

    def _envelope(self, kind: str, choice: dict[str, Any] | None) -> dict[str, Any]:
        choices = [{"index": 0, **choice}] if choice else []
        return {**vars(self), "object": kind, "choices": choices}


def event(body: dict[str, Any]) -> str:
    return f"data: {json.dumps(body)}\n\n"


def error_body(status: int, message: str) -> dict[str, Any]:
    kind = _ERROR_TYPES.get(status, "server_error" if status >= 500 else "invalid_request_error")
    text = message.encode(errors="replace").decode()
    return {"error": {"message": text, "type": kind, "param": None, "code": None}}


def error_response(status: int, message: str) -> JSONResponse:
    return JSONResponse(
        error_body(status, message), status, {"Retry-After": "1"} if status == 429 else {}
    )


def status_of(error: Exception) -> int:
    if isinstance(error, ModelError):
        return _UPSTREAM_STATUSES.get(error.status or 0, 502)
    return 400 if isinstance(error, ImageError) else 500


def _content(reply: AIMessage) -> dict[str, Any]:
    if not reply.tool_calls:
        return {"role": "assistant", "content": str(reply.text)}
    calls = [
        {
            "index": index,
            "id": call["id"],
            "type": "function",
            "function": {"name": call["name"], "arguments": json.dumps(call["args"])},
        }
        for index, call in enumerate(reply.tool_calls)
    ]
    return {"role": "assistant", "content": str(reply.text) or None, "tool_calls": calls}


def _finish_reason(reply: AIMessage) -> str:
    return "tool_calls" if reply.tool_calls else reply.response_metadata["finish_reason"]


def _verdict(reply: AIMessage) -> dict[str, Any]:
    return {"vald": public_verdict(reply.response_metadata.get("vald"))}


def _usage(reply: AIMessage) -> dict[str, Any]:
    used: dict[str, Any] = dict(reply.usage_metadata or {})
    names = {"prompt": "input", "completion": "output", "total": "total"}
    return {"usage": {f"{a}_tokens": used.get(f"{b}_tokens", 0) for a, b in names.items()}}
