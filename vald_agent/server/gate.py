"""What every request passes before any work is done for it."""

import asyncio
import hmac
import ipaddress
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from vald_agent.config import Config
from vald_agent.server.metrics import Metrics
from vald_agent.server.wire import error_response

_UPLOAD_SECONDS = 60


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@dataclass
class Gate:
    """Checks the key and the limits, and cancels the work of a client that has left."""

    app: ASGIApp
    config: Config
    metrics: Metrics
    _in_flight: int = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] == "/health":
            return await self.app(scope, receive, send)
        request, send = Request(scope, receive), self.metrics.watching(scope, send)
        if refusal := self._refusal(request):
            return await error_response(*refusal)(scope, receive, send)
        if request.method != "POST":
            return await self.app(scope, receive, send)
        self._in_flight += 1
        try:
            with self.metrics.in_flight.track_inprogress():
                await self._serve(request, send)
        finally:
            self._in_flight -= 1

    def _refusal(self, request: Request) -> tuple[int, str] | None:
        config = self.config
        if config.server_api_key:
            if not _has_key(request.headers, config.server_api_key.get_secret_value()):
                return 401, "Send the server's API key as `Authorization: Bearer <key>`."
        elif not is_loopback(_host(request.headers)):
            # A web page can point its own domain at loopback.
            return 401, "Without VALD_SERVER_API_KEY, the server answers only to a loopback name."
        if int(request.headers.get("content-length", 0)) > config.max_body_bytes:
            return self._too_large()
        if request.method == "POST" and self._in_flight >= config.max_queue:
            return 429, f"The server has its limit of {config.max_queue} requests. Try again."
        return None

    def _too_large(self) -> tuple[int, str]:
        return 413, f"The request is over the limit of {self.config.max_body_bytes / 1e6:g} MB."

    async def _serve(self, request: Request, send: Send) -> None:
        body, refusal = bytearray(), None
        try:
            async with asyncio.timeout(_UPLOAD_SECONDS):
                async for chunk in request.stream():
                    body += chunk
                    if len(body) > self.config.max_body_bytes:
                        refusal = self._too_large()
                        break
        except TimeoutError:
            refusal = 408, f"The request did not arrive in {_UPLOAD_SECONDS} s."
        except ClientDisconnect:
            return None
        if refusal:
            return await error_response(*refusal)(request.scope, request.receive, send)

        replay: asyncio.Queue[Message] = asyncio.Queue()
        replay.put_nowait({"type": "http.request", "body": bytes(body)})
        del body
        work = asyncio.ensure_future(self.app(request.scope, replay.get, send))
        left = asyncio.ensure_future(request.receive())  # All that can still come is a disconnect.
        try:
            done, _ = await asyncio.wait([work, left], return_when=asyncio.FIRST_COMPLETED)
            if work in done:
                work.result()
        finally:
            work.cancel()
            left.cancel()


def _has_key(headers: Headers, key: str) -> bool:
    scheme, _, given = headers.get("authorization", "").partition(" ")
    return scheme.lower() == "bearer" and hmac.compare_digest(given.strip().encode(), key.encode())


def _host(headers: Headers) -> str:
    host = headers.get("host", "").lower()
    return host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
