"""The gateway's one upstream: sending to it, and relaying what it sends back."""

from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any
from urllib.parse import unquote

import aiohttp
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send
from yarl import URL

from vald_agent.config import Config
from vald_agent.errors import ConfigError, ModelError
from vald_agent.network import proxy_for
from vald_agent.server.access import KEY_HEADER, is_our_key

Pairs = list[tuple[str, str]]

_HOP_BY_HOP = {
    *("connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "proxy-connection"),
    *("te", "trailer", "transfer-encoding", "upgrade", "expect", "host", "alt-svc"),
}
# These describe a body's bytes, so they go when the bytes change.
_OF_THE_BYTES = {"content-length", "content-encoding", "content-md5", "digest", "content-digest"}
_CODINGS = ("gzip", "deflate", "identity")


class Upstream:
    def __init__(self, config: Config) -> None:
        self._config, url = config, _address(config.upstream or "")
        self._base = str(url).rstrip("/")
        # aiohttp's own `trust_env` would also add the passwords in ~/.netrc.
        self._proxy = proxy_for(url.scheme, url.host_port_subcomponent or "")

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        silence = None if self._config.on_flagged == "monitor" else self._config.deadline
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),  # One client's cookie must not reach another.
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
            timeout=aiohttp.ClientTimeout(connect=self._config.timeout, sock_read=silence),
            proxy=self._proxy,
        ) as self._session:
            yield

    async def open(
        self, request: Request, content: Any, *, to_read: bool, without: Iterable[str] = ()
    ) -> aiohttp.ClientResponse:
        """A reply that we are `to_read` is unpacked. Any other stays as it was sent."""
        changed = content is not request.state.content
        unwanted = {KEY_HEADER, *without, *(_OF_THE_BYTES if changed else ())}
        headers = [
            (name, _readable(value) if to_read and name == "accept-encoding" else _as_text(value))
            for name, value in _end_to_end(request.headers.items(), unwanted)
            if not is_our_key(value, self._config)
        ]
        with self._explained():
            return await self._session.request(
                request.method,
                self.address_of(request),
                headers=headers,
                data=content or None,
                allow_redirects=False,
                auto_decompress=to_read,
            )

    def address_of(self, request: Request) -> URL:
        path, query = request.scope["raw_path"].decode("latin-1"), request.scope["query_string"]
        segments = unquote(unquote(path)).replace("\\", "/").split("/")
        if not path.startswith("/") or ".." in (each.partition(";")[0] for each in segments):
            raise HTTPException(400, "The path must stay within the upstream.")
        return URL(
            self._base + path + ("?" + query.decode("latin-1") if query else ""), encoded=True
        )

    async def whole(self, reply: aiohttp.ClientResponse) -> "Whole":
        """Of a reply that was opened to be read."""
        with self._explained():
            async with reply:
                return Whole(await reply.read(), reply.status, self._headers(reply, _OF_THE_BYTES))

    def relayed(self, reply: aiohttp.ClientResponse, *, unpacked: bool) -> Response:
        return _Relay(reply, self._headers(reply, _OF_THE_BYTES if unpacked else ()))

    def _headers(self, reply: aiohttp.ClientResponse, unwanted: Iterable[str]) -> Pairs:
        given = [(k.decode("latin-1").lower(), v.decode("latin-1")) for k, v in reply.raw_headers]
        return [
            (name, self._through_us(value) if name == "location" else value)
            for name, value in _end_to_end(given, unwanted)
        ]

    def _through_us(self, location: str) -> str:
        """A client that followed it to the upstream would send its pictures there unchecked."""
        inside = location.startswith(self._base + "/")
        return "/" + location.removeprefix(self._base).lstrip("/") if inside else location

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """aiohttp's own messages can quote the address, and so a key in its query."""
        try:
            yield
        except TimeoutError:
            late = (
                f"The upstream did not answer within the deadline of {self._config.deadline:g} s."
            )
            raise ModelError(late, 408) from None
        except aiohttp.ClientError as error:
            raise ModelError(f"The upstream failed: {type(error).__name__}.") from None


class Whole(Response):
    """An upstream's reply, read to its end."""

    def __init__(self, content: bytes, status: int, headers: Pairs) -> None:
        super().__init__(content, status)
        self.content, self.given = content, headers
        self.raw_headers = [*self.raw_headers, *_raw(headers)]


class _Relay(Response):
    def __init__(self, reply: aiohttp.ClientResponse, headers: Pairs) -> None:
        super().__init__(status_code=reply.status)
        self._reply, self.raw_headers = reply, _raw(headers)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with self._reply as reply:
            start = {"status": self.status_code, "headers": self.raw_headers}
            await send({"type": "http.response.start", **start})
            try:
                async for chunk in reply.content.iter_any():
                    await send({"type": "http.response.body", "body": chunk, "more_body": True})
            except (aiohttp.ClientError, TimeoutError):
                return  # The connection breaks, as the upstream's did. An ending would hide that.
        await send({"type": "http.response.body"})


def _address(upstream: str) -> URL:
    try:
        url = URL(upstream)
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host or url.query or url.fragment or url.user:
        raise ConfigError(
            "upstream must be an address such as https://api.openai.com, with no query or password."
        )
    if url.path.rstrip("/").endswith("/v1"):
        raise ConfigError("Leave /v1 off upstream: each request's own path is appended to it.")
    return url


def _end_to_end(headers: Pairs, unwanted: Iterable[str]) -> Pairs:
    listed = ",".join(value for name, value in headers if name == "connection").lower()
    dropped = {*_HOP_BY_HOP, *unwanted, *map(str.strip, listed.split(","))}
    return [(name, value) for name, value in headers if name not in dropped]


def _readable(accepted: str) -> str:
    known = [each for each in accepted.split(",") if each.strip().lower().startswith(_CODINGS)]
    return ",".join(known).strip() or "identity"


def _as_text(value: str) -> str:
    """A header is read as Latin-1, and aiohttp writes it as UTF-8."""
    return value.encode("latin-1").decode(errors="replace")


def _raw(headers: Pairs) -> list[tuple[bytes, bytes]]:
    return [(name.encode("latin-1"), value.encode("latin-1")) for name, value in headers]
