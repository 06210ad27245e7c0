"""Picture addresses behind a proxy. Every name here leads to a server of our own on loopback."""

import socket
import socketserver
import threading

import pytest

from tests.conversation.test_fetch import CLEAN, chat, showing
from tests.support.fakes import DOG
from vald_agent import ImageError


class Proxy(socketserver.StreamRequestHandler):
    """Answers in the origin's place, and opens no connection."""

    def handle(self):
        line, *headers = (text.decode().strip() for text in iter(self.rfile.readline, b"\r\n"))
        self.server.asked.append(line.removesuffix(" HTTP/1.1"))
        self.server.headers += headers
        status = "403 No tunnels" if line.startswith("CONNECT") else "200 OK"
        if "/moved" in line:
            status = f"302 Found\r\nLocation: http://localhost:{self.server.port}/a"
        self.wfile.write(f"HTTP/1.1 {status}\r\nConnection: close\r\n\r\n".encode() + CLEAN)


@pytest.fixture
def proxy(monkeypatch):
    with socketserver.TCPServer(("127.0.0.1", 0), Proxy) as server:
        server.asked, server.headers, server.port = [], [], server.server_address[1]
        for name in ("http_proxy", "https_proxy", "no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        for name in ("HTTP_PROXY", "HTTPS_PROXY"):
            monkeypatch.setenv(name, f"http://me:secret@127.0.0.1:{server.port}")
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield server
        server.shutdown()


@pytest.fixture
def loopback_is_public(monkeypatch):
    monkeypatch.setattr("safehttpx.is_public_ip", lambda address: True)


def fetched(url, allowed=()):
    return chat(allowed_hosts=allowed).invoke([showing(url)]).text


@pytest.mark.usefixtures("loopback_is_public")
def test_the_proxy_is_asked_for_the_very_address_that_was_vetted(proxy):
    assert fetched(f"http://localhost:{proxy.port}/a") == DOG
    assert proxy.asked == [f"GET http://127.0.0.1:{proxy.port}/a"]
    assert f"Host: localhost:{proxy.port}" in proxy.headers
    assert "Proxy-Authorization: Basic bWU6c2VjcmV0" in proxy.headers


@pytest.mark.usefixtures("loopback_is_public")
def test_a_tunnel_is_asked_for_by_name(proxy):
    with pytest.raises(ImageError, match="403 No tunnels") as raised:
        fetched(f"https://localhost:{proxy.port}/a")
    assert proxy.asked == [f"CONNECT localhost:{proxy.port}"]
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize("origin", ["http://localhost", "https://localhost", "http://127.0.0.1"])
def test_a_private_address_never_reaches_the_proxy(proxy, origin):
    with pytest.raises(ImageError, match="private or loopback"):
        fetched(f"{origin}:{proxy.port}/a")
    assert proxy.asked == []


def test_a_redirect_to_a_private_address_never_reaches_the_proxy(proxy):
    with pytest.raises(ImageError, match="localhost is a private"):
        fetched(url := f"http://127.0.0.1:{proxy.port}/moved", ["127.0.0.1"])
    assert proxy.asked == [f"GET {url}"]


def test_a_name_that_only_the_proxy_knows_must_be_allowed(proxy, monkeypatch):
    def unknown(*given):
        raise socket.gaierror

    monkeypatch.setattr(socket, "getaddrinfo", unknown)
    with pytest.raises(ImageError, match="only a proxy knows it"):
        fetched("http://pictures.invalid/a")
    assert fetched("http://pictures.invalid/a", ["pictures.invalid"]) == DOG
    assert proxy.asked == ["GET http://pictures.invalid/a"]


def test_a_host_in_no_proxy_is_fetched_directly(proxy, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    assert fetched(f"http://127.0.0.1:{proxy.port}/a", ["127.0.0.1"]) == DOG
    assert proxy.asked == ["GET /a"]
