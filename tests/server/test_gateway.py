"""Only picture payloads differ on the way up, and only our verdict on the way back."""

import gzip
import json
import re
import socket
import threading
from urllib.parse import urlsplit

import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st
from werkzeug import Response

from tests.server.asking import CHAT, DIALECTS, about, ask, request_in
from tests.support import providers
from tests.support.fakes import DOG, b64, data_url
from tests.support.providers import Said
from tests.support.real import free_port
from tests.support.upstream import as_json, pictures_in_bytes
from vald_agent import ConfigError
from vald_agent.testing import clean_picture, tampered_picture

names = st.text(max_size=8).map("x_{}".format)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=12),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=3),
    max_leaves=6,
)
unknown_fields = st.dictionaries(names, values, max_size=2)


def sprinkled(value, draw):
    if isinstance(value, dict):
        return {key: sprinkled(item, draw) for key, item in value.items()} | draw(unknown_fields)
    return [sprinkled(item, draw) for item in value] if isinstance(value, list) else value


def without_payloads(body):
    return re.sub(r"(iVBORw|/9j/)[\w+/=]+|image/(png|jpeg)", "", json.dumps(body))


def raw_status(url, request):
    with socket.create_connection(("127.0.0.1", urlsplit(url).port)) as connection:
        connection.sendall(request)
        return int(connection.recv(4096).split()[1])


def test_requests_and_replies_with_unknown_fields_differ_only_in_what_is_ours(gateway, upstream):
    url, client = gateway(), httpx2.Client()

    @given(st.sampled_from(DIALECTS), st.booleans(), st.booleans(), st.data())
    def check(dialect, flagged, stream, data):
        picture = (tampered_picture if flagged else clean_picture)(data.draw(st.integers(0, 999)))
        path, body = request_in(dialect, picture, stream)
        body, extra = sprinkled(body, data.draw), data.draw(unknown_fields)
        answer = getattr(providers, dialect)(Said(DOG, thinking=True), stream)
        content = (
            answer.get_data() if stream else json.dumps(answer.json | extra, indent=1).encode()
        )
        limits = {"X-Ratelimit-Remaining": str(data.draw(st.integers(0, 99))), "X-Request-Id": "r"}
        upstream.fault = lambda _: Response(content, 200, limits, content_type=answer.content_type)
        upstream.requests.clear()

        headers = {"Authorization": "Bearer theirs", "X-Next-Year": "1"}
        reply = client.post(url + path, content=json.dumps(body), headers=headers)

        assert len(upstream.requests) == 1 + flagged
        for request in upstream.requests:
            assert without_payloads(json.loads(request.data)) == without_payloads(body)
            assert request.full_path.rstrip("?") == path
            assert b64(picture).encode() not in request.data
            theirs = {k.lower(): v for k, v in request.headers}
            ours = {"host", "content-length", "connection", "accept-encoding"}
            assert {k: v for k, v in theirs.items() if k not in ours} == {
                k: v for k, v in reply.request.headers.items() if k not in ours
            }
        verdict = "repaired" if flagged else "clean"
        assert (reply.headers["x-vald-verdict"], reply.status_code) == (verdict, 200)
        assert all(reply.headers[name] == value for name, value in limits.items())
        assert re.sub(rb',"vald":.*\]\}', b"", reply.content) == content
        assert stream or reply.json()["vald"]["verdict"] == verdict

    check()
    assert not upstream.saw_tampering


def test_a_request_without_pictures_is_forwarded_byte_for_byte(gateway, upstream):
    content = b'{ "messages" : [{"role":"user","content":"\\u00e9 \\ud800"}], "t": 1.10 }'
    reply = httpx2.post(gateway() + CHAT + "?api-version=a%2Fb", content=content)
    [request] = upstream.requests
    assert (request.data, request.query_string) == (content, b"api-version=a%2Fb")
    assert reply.json()["vald"] == {"verdict": "unchecked", "pictures": []}


def test_numbers_and_lone_surrogates_survive_beside_a_picture(gateway, upstream):
    odd = b'"odd":[12345678901234567890123,0.10000000000000000001,1e400,1.0,-0.0,"\\ud800"]}'
    content = json.dumps(about(clean_picture())).encode()[:-1] + b"," + odd
    assert httpx2.post(gateway() + CHAT, content=content).status_code == 200
    assert upstream.requests[0].data.endswith(odd)


@pytest.mark.parametrize("kind", ["text/plain", "application/x-www-form-urlencoded", "image/png"])
def test_json_is_checked_whatever_type_it_claims(gateway, upstream, kind):
    content = json.dumps(about(tampered_picture()))
    reply = httpx2.post(gateway() + CHAT, content=content, headers={"Content-Type": kind})
    assert (reply.headers["x-vald-verdict"], upstream.saw_tampering) == ("repaired", False)


def test_a_compressed_request_is_checked_and_a_compressed_reply_gets_its_verdict(gateway, upstream):
    packed = {"Content-Encoding": "gzip"}
    answer = gzip.compress(providers.chat(Said(DOG), False).get_data())
    upstream.fault = lambda _: Response(answer, 200, packed, content_type="application/json")
    content = gzip.compress(json.dumps(about(tampered_picture())).encode())

    headers = packed | {"Accept-Encoding": "gzip, future"}
    reply = httpx2.post(gateway() + CHAT, content=content, headers=headers)

    assert (reply.json()["vald"]["verdict"], upstream.saw_tampering) == ("repaired", False)
    assert "Content-Encoding" not in upstream.requests[0].headers
    assert upstream.requests[0].headers["Accept-Encoding"] == "gzip"


HIDDEN = json.dumps(about(tampered_picture())).encode()
GZIP, FORM = {"Content-Encoding": "gzip"}, {"Content-Type": "multipart/form-data; boundary=b"}


@pytest.mark.parametrize(
    ("content", "headers", "status"),
    [
        pytest.param(HIDDEN[:-1] + b', "messages": []}', {}, 400, id="the same key twice"),
        pytest.param(HIDDEN + b" and more", {}, 400, id="more after the document"),
        pytest.param(b"/* a comment */" + HIDDEN, {}, 400, id="a comment before it"),
        pytest.param(b"[" * 600 + HIDDEN + b"]" * 600, {}, 400, id="600 levels"),
        pytest.param(b"[" * 99_000, {}, 400, id="99,000 levels"),
        pytest.param(HIDDEN, {"Content-Encoding": "br"}, 415, id="a coding that we cannot read"),
        pytest.param(gzip.compress(b" " * 10**7), GZIP, 413, id="a compression bomb"),
        pytest.param(gzip.compress(b"{}") + gzip.compress(HIDDEN), GZIP, 400, id="two streams"),
        pytest.param(HIDDEN + b"\r\n--b--\r\n", FORM, 400, id="JSON that claims to be a form"),
    ],
)
def test_what_an_upstream_might_read_otherwise_is_refused(
    gateway, upstream, content, headers, status
):
    reply = httpx2.post(gateway(max_body_bytes=10**6) + CHAT, content=content, headers=headers)
    assert (reply.status_code, upstream.requests) == (status, [])
    assert reply.json()["error"]["message"]


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/embeddings", {"input": [{"image": data_url(tampered_picture())}]}),
        ("/v1/messages/count_tokens", request_in("messages", tampered_picture())[1]),
        ("/api/generate", {"prompt": "Describe it.", "images": [b64(tampered_picture())]}),
        ("/next/year", [data_url(tampered_picture())]),
    ],
)
def test_any_other_route_gets_one_firm_copy(gateway, upstream, path, body):
    reply = httpx2.post(gateway() + path, json=body)
    [request] = upstream.requests
    assert without_payloads(request.json) == without_payloads(body)
    assert (len(pictures_in_bytes(request.data)), upstream.saw_tampering) == (1, False)
    assert reply.json()["vald"]["verdict"] == reply.headers["x-vald-verdict"] != "clean"


@pytest.mark.parametrize("method", ["GET", "DELETE", "HEAD"])
def test_a_request_without_a_body_and_its_error_pass_as_they_came(gateway, upstream, method):
    upstream.fault = lambda _: as_json({"error": "No such model."}, 404, **{"X-Request-Id": "7"})
    reply = httpx2.request(method, gateway() + "/v1/models/a%2Fb?limit=2")
    assert (reply.status_code, reply.headers["x-request-id"]) == (404, "7")
    assert reply.text == ("" if method == "HEAD" else '{"error": "No such model."}')
    assert upstream.requests[0].environ["RAW_URI"] == "/v1/models/a%2Fb?limit=2"


@pytest.mark.parametrize("picture", [[], [clean_picture()]], ids=["text", "picture"])
def test_a_streams_chunks_are_not_held_back(gateway, upstream, picture):
    heard = threading.Semaphore(0)

    def one_by_one():
        for number in range(3):
            yield f"data: {number}\n\n"
            assert heard.acquire(timeout=20)

    upstream.fault = lambda _: Response(one_by_one(), content_type="text/event-stream")
    with httpx2.stream("POST", gateway() + CHAT, json=about(*picture) | {"stream": True}) as reply:
        lines = []
        for line in filter(None, reply.iter_lines()):
            lines.append(line)
            heard.release()
    assert lines == ["data: 0", "data: 1", "data: 2"]


def test_a_stream_that_the_upstream_drops_is_not_ended_for_it(gateway, upstream):
    upstream.fault = lambda _: Response(iter(["data: 1\n\n"]), headers={"Content-Length": "99"})
    with pytest.raises(httpx2.RemoteProtocolError):
        httpx2.post(gateway() + CHAT, json=about() | {"stream": True})


def test_our_key_and_hop_by_hop_headers_stay_behind(gateway, upstream):
    url, theirs = gateway(server_api_key="ours"), {"Authorization": "Bearer theirs"}
    hops = {"Connection": "X-Hop", "X-Hop": "1", "Proxy-Authorization": "Basic eA==", "TE": "x"}
    assert (
        httpx2.get(url + "/v1/models", headers={"Authorization": "Bearer ours"}).status_code == 401
    )

    ours = {"X-Vald-Key": "ours", "X-Api-Key": "ours"}
    httpx2.post(url + CHAT, json=about(), headers=theirs | hops | ours).raise_for_status()

    [request] = upstream.requests
    assert request.headers["Authorization"] == "Bearer theirs"
    assert not any(name in request.headers for name in hops | ours)


def test_one_clients_cookie_does_not_reach_the_upstream_with_another(gateway, upstream):
    upstream.fault = lambda _: as_json({}, **{"Set-Cookie": "session=a"})
    url = gateway(upstream=upstream.address.replace("127.0.0.1", "localhost"))
    assert [httpx2.get(url).cookies["session"] for _ in range(2)] == ["a", "a"]
    assert "Cookie" not in upstream.requests[1].headers


@pytest.mark.parametrize("path", ["/../admin", "/v1/%2e%2e/%2E%2E/admin", "/..%2fadmin", "/..;/a"])
def test_a_path_cannot_leave_the_upstream(gateway, upstream, path):
    url = gateway(upstream=upstream.address + "/inside")
    assert raw_status(url, f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()) == 400
    assert upstream.requests == []


def test_a_path_that_names_a_host_is_still_only_a_path(gateway, upstream):
    other = f"127.0.0.1:{free_port()}"
    url = gateway(upstream=upstream.address + "/inside")
    for target in (f"//{other}/a", f"/@{other}/a", f"http://{other}/a"):
        raw_status(url, f"GET {target} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
    assert [request.path.startswith("/inside/") for request in upstream.requests] == [True] * 3


def test_a_redirect_leads_back_through_the_gateway(gateway, upstream):
    upstream.fault = lambda _: Response(status=307, headers={"Location": upstream.address + CHAT})
    reply = httpx2.post(gateway() + CHAT + "/", json=about(clean_picture()))
    assert (reply.status_code, reply.headers["location"], len(upstream.requests)) == (307, CHAT, 1)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_an_upstream_that_is_down_is_a_502_in_the_clients_protocol(gateway, dialect):
    reply = ask(gateway(upstream=f"http://127.0.0.1:{free_port()}"), dialect, clean_picture())
    shapes = {"messages": {"type", "message"}, "gemini": {"code", "message", "status"}}
    assert reply.status_code == 502
    assert reply.json()["error"].keys() == shapes.get(dialect, {"message", "type", "param", "code"})


@pytest.mark.parametrize(
    "address", ["127.0.0.1:1", "http://127.0.0.1:1/v1", "http://a:b@localhost"]
)
def test_a_bad_upstream_address_is_explained_at_the_start(gateway, address):
    with pytest.raises(ConfigError, match="upstream"):
        gateway(upstream=address)


def test_only_allowed_origins_may_call_from_a_browser(gateway, upstream):
    page, other = "http://localhost:3000", "http://localhost:4000"
    url = gateway(allowed_origins=page) + CHAT
    asking = {"Origin": page, "Access-Control-Request-Method": "POST"}
    assert httpx2.options(url, headers=asking).headers["access-control-allow-origin"] == page
    assert httpx2.post(url, json=about(), headers={"Origin": other}).status_code == 403
    assert upstream.requests == []
    reply = httpx2.post(url, json=about(), headers={"Origin": page})
    assert (reply.status_code, reply.headers["access-control-allow-origin"]) == (200, page)
