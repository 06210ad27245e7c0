"""What `vald serve --vlm` keeps on the way to the model and back, and what it withstands."""

import json
import socket
import threading
from contextlib import ExitStack
from urllib.parse import urlsplit

import httpx2
import openai
import pytest

from tests.server.asking import CHAT, about, ask, client_for, eventually
from tests.support.fakes import DOG, data_url, scripted_vlm
from tests.support.providers import SIGNATURE, THOUGHT, Said
from tests.support.upstream import FAULTS, as_json
from vald_agent import load_image
from vald_agent.testing import FakeDetector, clean_picture, is_tampered, tampered_picture

both_ways = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
either_picture = pytest.mark.parametrize("picture", [clean_picture, tampered_picture])
TOOLS = [{"type": "function", "function": {"name": "note", "parameters": {"type": "object"}}}]


def claude(upstream):
    return {"vlm": "anthropic/claude-sonnet-4-5", "vlm_api_base": upstream.address} | {
        "vlm_api_key": "unused"
    }


def choice_of(url, stream, **request):
    chat = client_for(url).chat.completions
    if not stream:
        return chat.create(**request).choices[0]
    with chat.stream(**request) as events:
        try:
            return events.get_final_completion().choices[0]
        except (openai.LengthFinishReasonError, openai.ContentFilterFinishReasonError):
            return events.current_completion_snapshot.choices[0]


@both_ways
@either_picture
def test_a_refusal_stays_one(start, upstream, picture, stream):
    upstream.says = lambda: Said("I cannot help.", ending="refusal")
    message = choice_of(start(), stream, **about(picture())).message
    assert (message.role, message.refusal, message.content or "") == (
        "assistant",
        "I cannot help.",
        "",
    )


@both_ways
@either_picture
@pytest.mark.parametrize(
    "said",
    [Said("A brown", ending="length"), Said(tool="note", arguments='{"a": "b', ending="length")],
    ids=["text", "call"],
)
def test_a_reply_that_was_cut_off_says_so(start, upstream, said, picture, stream):
    upstream.says = lambda: said
    assert choice_of(start(), stream, **about(picture())).finish_reason == "length"


@both_ways
@either_picture
@pytest.mark.parametrize("provider", ["compatible", "claude"])
def test_reasoning_signatures_and_cache_markers_go_both_ways(
    start, upstream, provider, picture, stream
):
    upstream.says = lambda: Said(tool="note", thinking=True)
    url, request = start(**claude(upstream) if provider == "claude" else {}), about(picture())
    for block in request["messages"][0]["content"]:
        block["cache_control"] = {"type": "ephemeral"}

    message = choice_of(url, stream, **request).message.model_dump(exclude_none=True)
    result = {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": "Done."}
    request["messages"] += [message, result]
    choice_of(url, False, **request, tools=TOOLS)

    sent = json.dumps(upstream.bodies[-1])
    assert (message["role"], message["reasoning_content"]) == ("assistant", THOUGHT)
    assert (f'"{SIGNATURE}"' in sent, f'"{THOUGHT}"' in sent) == (True, True)
    assert sent.count("ephemeral") == 2
    assert not upstream.saw_tampering


@both_ways
@pytest.mark.parametrize(
    ("status", "code", "wait"), [(400, "context_length_exceeded", None), (429, "spent", "40")]
)
def test_the_providers_code_and_wait_reach_the_client(start, upstream, status, code, wait, stream):
    headers = {"Retry-After": wait} if wait else {}
    upstream.fault = lambda _: as_json(
        {"error": {"message": "No.", "code": code}}, status, **headers
    )
    reply = ask(start(deadline=20), "chat", clean_picture(), stream)
    assert (reply.status_code, reply.json()["error"]["code"]) == (status, code)
    assert (reply.headers.get("retry-after"), len(upstream.bodies)) == (wait, 1)


def test_parameters_keep_their_names_and_the_operators_cap(start, upstream):
    call = {"id": "1", "type": "function", "function": {"name": "note", "arguments": '{"a'}}
    history = [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "1"}]
    messages = about()["messages"] + [history[0], history[1] | {"content": ""}]
    given = {"messages": messages, "top_p": 0, "max_completion_tokens": 99}
    httpx2.post(start(max_tokens=20) + CHAT, json=given).raise_for_status()
    assert upstream.bodies == [given | {"model": "served", "max_completion_tokens": 20}]


@both_ways
@either_picture
@pytest.mark.parametrize("dialect", ["chat", "responses", "messages"])
def test_a_model_in_process_answers_in_each_protocol(start, dialect, picture, stream):
    reply = ask(start(vlm=scripted_vlm()), dialect, picture(), stream)
    pieces = [
        json.loads(line[6:]) for line in reply.text.splitlines() if line.startswith("data: {")
    ]
    said = {
        "chat": lambda event: event["choices"][0]["delta"]["content"],
        "responses": lambda event: event.get("delta", ""),
        "messages": lambda event: event.get("delta", {}).get("text", ""),
    }[dialect]
    assert "".join(map(said, pieces)) == DOG if stream else DOG in reply.text
    assert reply.headers["x-vald-verdict"] == ("clean" if picture is clean_picture else "repaired")


@pytest.mark.parametrize("dialect", ["responses", "messages"])
def test_other_protocols_reach_no_setting_of_litellms(start, upstream, dialect):
    hostile = {"api_base": upstream.url_for("/elsewhere"), "mock_response": "x", "seed": 1}
    assert DOG in ask(start(), dialect, clean_picture(), **hostile).text
    assert [request.path for request in upstream.requests] == [CHAT]
    assert upstream.bodies[0].keys() <= {"model", "messages", "max_tokens"}


@pytest.mark.parametrize(
    ("dialect", "fields"),
    [
        ("responses", {"previous_response_id": "resp_1"}),
        ("responses", {"tools": [{"type": "web_search"}]}),
        ("responses", {"tools": [{"type": "mcp", "server_label": "a", "server_url": "b"}]}),
        ("responses", {"input": [7]}),
        ("messages", {"messages": [{"content": [None]}]}),
        ("messages", {"tools": [{"type": "web_search_20250305", "name": "web_search"}]}),
    ],
)
def test_what_our_own_model_cannot_do_is_a_400(start, upstream, dialect, fields):
    assert ask(start(), dialect, clean_picture(), **fields).status_code == 400
    assert upstream.bodies == []


@pytest.mark.parametrize("dialect", ["responses", "messages"])
def test_a_dropped_stream_ends_in_an_error_in_other_protocols_too(start, upstream, dialect):
    upstream.fault = FAULTS["dropped"]
    last = ask(start(), dialect, clean_picture(), True).text.strip().split("\n\n")[-1]
    assert last.startswith("event: error\n")


def test_restore_gives_copies_and_calls_no_model(gateway, upstream, logged):
    given = [clean_picture(), tampered_picture()]
    reply = httpx2.post(gateway() + "/v1/restore", json={"images": list(map(data_url, given))})
    copies = list(map(load_image, reply.json()["images"]))
    assert [(copy.size, is_tampered(copy)) for copy in copies] == [((96, 96), False)] * 2
    assert [p["verdict"] == "clean" for p in reply.json()["vald"]["pictures"]] == [True, False]
    assert (upstream.bodies, len(logged())) == ([], 2)


def test_idle_uploads_keep_nobody_waiting(start):
    url, head = start(), f"POST {CHAT} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 999\r\n\r\n{{"
    with ExitStack() as held:
        for _ in range(70):
            address = ("127.0.0.1", urlsplit(url).port)
            held.enter_context(socket.create_connection(address)).sendall(head.encode())
        assert ask(url, "chat", clean_picture()).status_code == 200


@pytest.mark.parametrize("path", [CHAT, "/v1/messages", "/v1/responses"])
def test_absurd_requests_are_refused(start, upstream, path):
    url, many = start() + path, [{"role": "user", "content": "Hi"}] * 50_000
    nested = json.dumps(about() | {"more": "HERE"}).replace('"HERE"', "[" * 600 + "]" * 600)
    replies = [
        httpx2.post(url, json={"messages": many, "input": many}, timeout=60),
        httpx2.post(url, content=nested, headers={"Content-Type": "application/json"}),
    ]
    assert ([reply.status_code for reply in replies], upstream.bodies) == ([400, 400], [])


def test_a_lone_surrogate_is_text(start, upstream):
    upstream.says = lambda: Said("Half \ud83d")
    content = json.dumps(about(clean_picture(), text="Half \ud83d"))
    reply = httpx2.post(
        start() + CHAT, content=content, headers={"Content-Type": "application/json"}
    )
    assert reply.json()["choices"][0]["message"]["content"].startswith("Half")
    assert upstream.bodies[0]["messages"][0]["content"][-1]["text"] == "Half ?"


@pytest.mark.parametrize("mode", ["gateway", "model"])
def test_a_client_that_leaves_stops_the_work_which_counts_until_then(start, upstream, mode):
    busy, release = threading.Event(), threading.Event()

    class Held(FakeDetector):
        def scores(self, views):
            busy.set()
            assert release.wait(30)
            return super().scores(views)

    detector, settings = Held(), {"upstream": upstream.address} if mode == "gateway" else {}
    url = start(detector=detector, max_queue=1, **settings)
    content = json.dumps(about(*map(clean_picture, range(3))))
    head = f"POST {CHAT} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    with socket.create_connection(("127.0.0.1", urlsplit(url).port)) as connection:
        connection.sendall(f"{head}Content-Length: {len(content)}\r\n\r\n{content}".encode())
        assert busy.wait(30)
    eventually(lambda: httpx2.get(url + "/metrics").text.index("vald_requests_in_flight 0"))

    assert ask(url, "chat", clean_picture(7)).status_code == 429
    release.set()
    eventually(lambda: ask(url, "chat", clean_picture(7)).raise_for_status())
    assert (len(detector.checked), len(upstream.bodies)) == (2, 1)
