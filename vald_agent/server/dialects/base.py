"""What the gateway needs to know of a protocol."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

from vald_agent.models.protocols import Reply
from vald_agent.result import Usage

Json = dict[str, Any]


class Dialect(ABC):
    path: re.Pattern[str]
    """How its routes end. Clouds put their own prefixes in front."""

    def streams(self, path: str, request: Json) -> bool:
        return bool(request.get("stream"))

    @abstractmethod
    def may_vote(self, request: Json) -> bool:
        """False if a field besides `tools` makes the provider act, or asks for several replies."""

    def stores(self, request: Json) -> bool:
        """Whether the provider keeps the reply unless it is sent `"store": false`."""
        return False

    @abstractmethod
    def read(self, whole: Json) -> Reply: ...

    @abstractmethod
    def join(self, events: list[Json]) -> Json:
        """As much of the whole reply as `read` needs. A stream that is cut short raises."""

    @abstractmethod
    def write(self, reply: Reply, model: str) -> Json:
        """Words of our own: a refusal, or a consolidator's answer."""

    @abstractmethod
    def stream(self, whole: Json) -> str:
        """What `write` gave, as server-sent events."""

    def error(self, status: int, message: str, code: str | None) -> Json:
        kinds = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
        kind = kinds.get(status, "server_error" if status >= 500 else "invalid_request_error")
        return {"error": {"message": message, "type": kind, "param": None, "code": code}}


def used(tokens: Json | None, read: str = "input_tokens", written: str = "output_tokens") -> Usage:
    counts = [(tokens or {}).get(name) or 0 for name in (read, written)]
    return Usage(calls=1, input_tokens=counts[0], output_tokens=counts[1], cost=None)


def as_events(events: Iterable[Json], *, named: bool = False) -> str:
    lines = ((f"event: {e['type']}\n" if named else "", json.dumps(e)) for e in events)
    return "".join(f"{name}data: {data}\n\n" for name, data in lines)


def events_in(stream: bytes) -> list[Json]:
    blocks = b"\n".join(stream.splitlines()).split(b"\n\n")
    data = (b"\n".join(re.findall(rb"^data: ?(.*)", block, re.MULTILINE)) for block in blocks)
    return [json.loads(each) for each in data if each.strip() not in (b"", b"[DONE]")]
