"""Fetching a picture from an address that a stranger chose."""

import asyncio
import socket
from collections.abc import Sequence

import httpx2
import safehttpx

from vald_agent import network
from vald_agent.config import Config
from vald_agent.errors import ImageError, one_line

_HEADERS = {
    "Accept": "image/*, application/pdf",
    "Accept-Encoding": "identity",
    "User-Agent": "vald-agent",
}
# A SOCKS proxy needs a package that may be missing.
_FAILURES = (httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError, OverflowError, ImportError)


def fetch(url: str, name: str, config: Config) -> bytes:
    return network.wait_for(_download(url, name, config))


async def _download(url: str, name: str, config: Config) -> bytes:
    try:
        async with asyncio.timeout(config.fetch_timeout):
            response = await safehttpx.get(
                url,
                _transport=_PublicOnly(config.allowed_hosts),
                follow_redirects=True,
                max_bytes=config.max_fetch_bytes,
                headers=_HEADERS,
                timeout=None,
            )
    except TimeoutError:
        raise ImageError(f"{name} did not arrive in {config.fetch_timeout:g} s.") from None
    except _FAILURES as error:
        raise ImageError(f"Cannot fetch {name}: {one_line(error, 200)}") from None
    if not response.is_success:
        raise ImageError(f"Cannot fetch {name}: the server answered {response.status_code}.")
    return bytes(response.content)


class _PublicOnly(httpx2.AsyncBaseTransport):
    """Vets every hop and pins it to the vetted address.

    safehttpx's own look-up would ask Google's DNS about any host that it finds to be private, and
    its transport takes no proxy.
    """

    def __init__(self, allowed_hosts: Sequence[str]) -> None:
        self._allowed = list(allowed_hosts)
        self._opened: list[httpx2.AsyncBaseTransport] = []

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        url, netloc = request.url, request.url.netloc.decode()
        proxy = network.proxy_for(url.scheme, netloc)
        if not any(
            safehttpx.matches_domain_whitelist(n, self._allowed) for n in (url.host, netloc)
        ):
            address = await _public_address(url.host)
            # Proxies admit sites by name. Over TLS that is safe: should the name now lead to a
            # private host, that host has no certificate for it.
            if not (proxy and url.scheme == "https"):
                request = _pinned(request, address)
        self._opened.append(httpx2.AsyncHTTPTransport(proxy=proxy))
        response = await self._opened[-1].handle_async_request(request)
        if response.headers.get("content-encoding", "identity") != "identity":
            # It would be unpacked before its size is counted.
            raise ValueError("the server compressed it, though asked not to")
        return response

    async def aclose(self) -> None:
        for transport in self._opened:
            await transport.aclose()


def _pinned(request: httpx2.Request, address: str) -> httpx2.Request:
    """A second look-up of the name could give another address than the one that was vetted."""
    url, extensions = request.url, {**request.extensions, "sni_hostname": request.url.host}
    return httpx2.Request(
        request.method, url.copy_with(host=address), headers=request.headers, extensions=extensions
    )


async def _public_address(host: str) -> str:
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except socket.gaierror:
        raise ValueError(
            f"{host} has no known address. If only a proxy knows it, allowed_hosts can permit it."
        ) from None
    addresses = [str(entry[4][0]) for entry in sorted(found, key=lambda entry: entry[0])]
    if not all(map(safehttpx.is_public_ip, addresses)):
        raise ValueError(f"{host} is a private or loopback address; allowed_hosts can permit it.")
    return addresses[0]
