"""What every request passes before any work is done for it."""

import asyncio
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import nullcontext
from dataclasses import dataclass

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from vald_agent.config import Config
from vald_agent.server.access import admit
from vald_agent.server.bodies import too_large
from vald_agent.server.failures import error_response
from vald_agent.server.metrics import Metrics

_UPLOAD_SECONDS = 60


@dataclass
class Gate:
    """Checks access and size, names the request, and cancels the work of a client that has left.

    It leaves the request's `id` and `content` in `request.state`, where the routes put `verdict`.
    """

    app: ASGIApp
    config: Config
    metrics: Metrics
    is_forwarded: Callable[[str], bool]
    _held_bytes: int = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] == "/health":
            return await self.app(scope, receive, send)
        request = Request(scope, receive)
        request.state.id, request.state.verdict = f"vald-{uuid.uuid4().hex}", "unchecked"
        send, content = self.metrics.watching(scope, _labelling(request, send)), bytearray()
        forwarded = self.is_forwarded(scope["path"])
        request.state.held, request.state.begun = 0, False
        try:
            admit(request.headers, self.config, forwarded=forwarded)
            watching = forwarded and self.config.on_flagged == "monitor"
            rest = await self._read(request, content, lenient=watching)
        except HTTPException as refusal:
            await error_response(refusal, scope["path"])(scope, receive, send)
        except ClientDisconnect:
            pass
        else:
            if rest:  # Too much to hold, so it flows through unchecked.
                request.state.content = _chain(bytes(content), rest)
                return await self.app(scope, receive, send)
            request.state.content = bytes(content)
            content.clear()
            counted = scope["path"] != "/metrics"
            with self.metrics.in_flight.track_inprogress() if counted else nullcontext():
                await self._serve(request, send)
        finally:
            self._held_bytes -= request.state.held
            # uvicorn keeps the scope for as long as the connection stays open.
            request.state.content = None

    async def _read(
        self, request: Request, content: bytearray, *, lenient: bool
    ) -> AsyncIterator[bytes] | None:
        """Gives what is left unread, if the body is past a limit that must not refuse it."""
        limit, chunks = self.config.max_body_bytes, request.stream()
        if not lenient and int(request.headers.get("content-length", 0)) > limit:
            raise too_large(limit)
        try:
            async with asyncio.timeout(None if lenient else _UPLOAD_SECONDS):
                async for chunk in chunks:
                    content += chunk
                    request.state.held += len(chunk)
                    self._held_bytes += len(chunk)
                    crowded = self._held_bytes > limit * self.config.max_queue
                    if lenient and (crowded or len(content) > limit):
                        return chunks
                    if len(content) > limit:
                        raise too_large(limit)
                    if crowded:
                        raise HTTPException(429, "The server holds all that it can. Try again.")
        except TimeoutError:
            raise HTTPException(
                408, f"The request did not arrive in {_UPLOAD_SECONDS} s."
            ) from None
        return None

    async def _serve(self, request: Request, send: Send) -> None:
        replay: asyncio.Queue[Message] = asyncio.Queue()
        replay.put_nowait({"type": "http.request", "body": request.state.content})
        work = asyncio.ensure_future(self.app(request.scope, replay.get, send))
        left = asyncio.ensure_future(request.receive())  # All that can still come is a disconnect.
        try:
            done, _ = await asyncio.wait([work, left], return_when=asyncio.FIRST_COMPLETED)
            if work in done:
                work.result()
        except Exception as error:
            if not request.state.begun:  # Here, so that even a crash has its request's id.
                await error_response(error, request.scope["path"])(request.scope, replay.get, send)
            raise
        finally:
            work.cancel()
            left.cancel()


def _labelling(request: Request, send: Send) -> Send:
    async def labelled(message: Message) -> None:
        if message["type"] == "http.response.start":
            request.state.begun = True
            ours = {
                b"x-vald-request-id": request.state.id,
                b"x-vald-verdict": request.state.verdict,
            }
            others = [header for header in message["headers"] if header[0].lower() not in ours]
            message["headers"] = others + [(name, text.encode()) for name, text in ours.items()]
        await send(message)

    return labelled


async def _chain(first: bytes, rest: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    yield first
    async for chunk in rest:
        yield chunk
