"""The transparent gateway: pictures are restored, and all else passes as it came, both ways."""

import asyncio
import json
from collections.abc import Sequence
from contextlib import suppress
from contextvars import Context
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from cachetools import LRUCache
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from vald_agent.conversation.payloads import holding
from vald_agent.conversation.tools import provider_runs_any, schemas_in
from vald_agent.errors import ModelError
from vald_agent.models.protocols import Reply
from vald_agent.result import Result
from vald_agent.server import documents
from vald_agent.server.bodies import Body, read_body
from vald_agent.server.checker import Checked, Checker, at_once_if_small, public_verdict
from vald_agent.server.dialects import Dialect, dialect_of
from vald_agent.server.dialects.base import Json, events_in
from vald_agent.server.upstream import Upstream, Whole
from vald_agent.waiting import gather, in_thread, on_callers_loop, result_of

# What reading a stranger's JSON raises when it has another shape than its protocol's.
_MISSHAPEN = (AttributeError, LookupError, TypeError, ValueError, RecursionError)


class _Rejected(ModelError):
    """The upstream answered a view with an error, which goes to the client as it came."""

    def __init__(self, response: Whole) -> None:
        super().__init__("The upstream rejected a view.", response.status_code)
        self.response = response


@dataclass(frozen=True)
class _Call:
    request: Request
    body: Body
    dialect: Dialect | None

    @property
    def document(self) -> Json:
        return self.body.document or {}

    @property
    def streams(self) -> bool:
        path = self.request.scope["path"]
        return bool(self.dialect and self.dialect.streams(path, self.document))

    def content(self, messages: Sequence[Any], **fields: Any) -> bytes:
        rebuilt = self.body.rebuild(messages)
        if isinstance(rebuilt, bytes):
            return rebuilt
        return documents.write(rebuilt | fields if fields else rebuilt)


@dataclass(frozen=True)
class _View:
    messages: Sequence[Any]
    response: Whole


class Gateway:
    def __init__(self, checker: Checker) -> None:
        self._checker, self._config = checker, checker.config
        self.upstream = Upstream(checker.config)
        self._uploaded: LRUCache[str, None] = LRUCache(100_000)

    async def forward(self, request: Request) -> Response:
        content = request.state.content
        self.upstream.address_of(request)  # A bad path is refused before any work is done.
        read = partial(read_body, content, request.headers, self._config.max_body_bytes)
        if not isinstance(content, bytes):
            self._checker.audit.unchecked(request.state.id, "too large")
        elif content and self._checker.watching:
            self._checker.watch(request, lambda: read().messages)
        elif content:
            body = await at_once_if_small(request, read)
            if (dialect := dialect_of(request.scope["path"])) and body.document is None:
                raise HTTPException(400, "This route takes JSON.")
            return await self._guarded(_Call(request, body, dialect))
        reply = await self.upstream.open(request, content, to_read=False)
        return self.upstream.relayed(reply, unpacked=False)

    async def _guarded(self, call: _Call) -> Response:
        vote = partial(self._vote, call) if self._may_vote(call) else None
        schemas = schemas_in(call.document) if vote else ()
        try:
            checked = await self._checker.check(
                call.request, call.body.messages, vote, trusted_ids=self._uploaded, schemas=schemas
            )
        except _Rejected as rejected:
            return rejected.response
        if checked.ours:
            return _our_words(call, checked.ours, checked.result)
        if not checked.chosen:
            return await self._send(call, checked)
        view: _View = checked.chosen.native
        if call.dialect and call.dialect.stores(call.document):
            # No view was stored. The winner is asked again, so that the client can refer to it.
            return await self._send(call, Checked(checked.result, view.messages))
        return view.response if call.streams else _with_verdict(view.response, checked.result)

    async def _send(self, call: _Call, checked: Checked) -> Response:
        content, messages, result = call.request.state.content, checked.messages, checked.result
        if messages is not call.body.messages and messages != call.body.messages:
            content = await in_thread(lambda: call.content(messages or ()))
        # Elsewhere, a JSON reply may be a stream too, which must not be held back for nothing.
        to_read = bool(call.dialect or result) and not call.streams
        reply = await self.upstream.open(call.request, content, to_read=to_read)
        if not (to_read and reply.content_type == "application/json"):
            return self.upstream.relayed(reply, unpacked=to_read)
        whole = await self.upstream.whole(reply)
        if result and result.pictures and holding(call.body.upload) in ("picture", "pdf"):
            self._uploaded.update(dict.fromkeys(_file_names(whole)))
        return _with_verdict(whole, result)

    def _may_vote(self, call: _Call) -> bool:
        if not call.dialect:
            return False
        # A stored reply takes one more call than the vote, which `max_calls` would not count.
        if self._config.max_calls and call.dialect.stores(call.document):
            return False
        with suppress(*_MISSHAPEN):
            acts = provider_runs_any(call.document.get("tools") or ())
            return not acts and call.dialect.may_vote(call.document)
        return False

    def _vote(self, call: _Call, batch: Sequence[Sequence[Any]]) -> list[Reply]:
        dialect = call.dialect
        assert dialect
        unstored = {"store": False} if dialect.stores(call.document) else {}
        contents = [call.content(messages, **unstored) for messages in batch]

        async def ask(content: bytes) -> Whole:
            # With the client's key, every view would get the first one's reply, or a conflict.
            without = ["idempotency-key"]
            reply = await self.upstream.open(call.request, content, to_read=True, without=without)
            if (whole := await self.upstream.whole(reply)).status_code != 200:
                raise _Rejected(whole)
            return whole

        async def ask_all() -> list[Whole]:
            # A pooled connection keeps the context it was made in, and the guard's has pictures.
            work = gather(ask, contents, self._config.max_concurrency)
            return await asyncio.create_task(work, context=Context())

        views = map(_View, batch, result_of(on_callers_loop(ask_all())))
        return [replace(_read(dialect, view.response), native=view) for view in views]


def _read(dialect: Dialect, response: Whole) -> Reply:
    try:
        content = response.content
        found = json.loads(content) if content.lstrip()[:1] in b"{[" else events_in(content)
        return dialect.read(dialect.join(found) if isinstance(found, list) else found)
    except _MISSHAPEN:
        raise ModelError("The upstream's reply was cut short, or not in its protocol.") from None


def _with_verdict(response: Whole, result: Result | None) -> Whole:
    """Put in before the last brace, so that the upstream's own bytes stay as they are."""
    text = response.content.rstrip()
    is_object = text.lstrip().startswith(b"{") and text.endswith(b"}")
    if not (is_object and 200 <= response.status_code < 300):
        return response
    comma = b"" if text[:-1].strip() == b"{" else b","
    verdict = b'"vald":' + json.dumps(public_verdict(result)).encode()
    content = text[:-1] + comma + verdict + response.content[len(text) - 1 :]
    return Whole(content, response.status_code, response.given)


def _our_words(call: _Call, reply: Reply, result: Result | None) -> Response:
    if not call.dialect:
        raise HTTPException(400, (result and result.explanation) or reply.text)
    whole = call.dialect.write(reply, str(call.document.get("model", "")))
    whole["vald"] = public_verdict(result)
    if not call.streams:
        return Response(json.dumps(whole), media_type="application/json")
    if "stream" not in call.document and call.request.query_params.get("alt") != "sse":
        return Response(json.dumps([whole]), media_type="application/json")  # Gemini's other form.
    return Response(call.dialect.stream(whole), media_type="text/event-stream")


def _file_names(response: Whole) -> list[str]:
    """What OpenAI and Anthropic, or Google, call the file that was just uploaded."""
    with suppress(*_MISSHAPEN):
        reply = json.loads(response.content)
        file = reply.get("file") or {}
        names = [reply.get("id"), file.get("name"), file.get("uri")]
        return [name for name in names if isinstance(name, str) and response.status_code < 300]
    return []
