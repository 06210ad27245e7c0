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
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError, OverflowError) as error:
        raise ImageError(f"Cannot fetch {name}: {one_line(error, 200)}") from None
    if not response.is_success:
        raise ImageError(f"Cannot fetch {name}: the server answered {response.status_code}.")
    return bytes(response.content)


class _PublicOnly(httpx2.AsyncBaseTransport):
    """Vets every hop and pins it to the vetted address.

    safehttpx's own look-up would ask Google's DNS about any host that it finds to be private.
    """

    def __init__(self, allowed_hosts: Sequence[str]) -> None:
        self._allowed = list(allowed_hosts)
        self._opened: list[httpx2.AsyncBaseTransport] = []

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        host = request.url.host
        names = (host, request.url.netloc.decode())
        if any(safehttpx.matches_domain_whitelist(name, self._allowed) for name in names):
            self._opened.append(httpx2.AsyncHTTPTransport())
        else:
            self._opened.append(safehttpx.AsyncSecureTransport(await _public_address(host)))
        response = await self._opened[-1].handle_async_request(request)
        if response.headers.get("content-encoding", "identity") != "identity":
            # It would be unpacked before its size is counted.
            raise ValueError("the server compressed it, though asked not to")
        return response

    async def aclose(self) -> None:
        for transport in self._opened:
            await transport.aclose()


async def _public_address(host: str) -> str:
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    addresses = [str(entry[4][0]) for entry in sorted(found, key=lambda entry: entry[0])]
    if not all(map(safehttpx.is_public_ip, addresses)):
        raise ValueError(f"{host} is a private or loopback address; allowed_hosts can permit it.")
    return addresses[0]
