"""The gateway's vote on a flagged picture, in each protocol."""

import json
from itertools import count

import httpx2
import pytest
from werkzeug import Response

from tests.server.asking import DIALECTS, ask, request_in
from tests.support import providers
from tests.support.fakes import DOG, scripted_llm
from tests.support.providers import Said
from tests.support.upstream import as_json, pictures_in_bytes
from vald_agent.config import REFUSAL
from vald_agent.server.dialects import dialect_of
from vald_agent.server.dialects.base import events_in
from vald_agent.testing import clean_picture, tampered_picture

every_dialect = pytest.mark.parametrize("dialect", DIALECTS)
both_ways = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
SUBJECTS = ("A red bus.", "Two cats.", "Some soup.", "One tall tree.", "My old shoe.")


def read(dialect, content, stream):
    reader = dialect_of(request_in(dialect, clean_picture())[0])
    return reader.read(reader.join(events_in(content)) if stream else json.loads(content))


@both_ways
@every_dialect
@pytest.mark.parametrize(
    ("said", "ending"),
    [
        (Said("Größe: 3 m", thinking=True), "stop"),
        (Said("A brown", ending="length"), "length"),
        (Said("I cannot.", ending="refusal"), "content_filter"),
        (Said(tool="click", arguments='{"at": [3, 4]}', thinking=True), None),
    ],
)
def test_a_dialect_reads_text_calls_and_endings(dialect, stream, said, ending):
    reply = read(dialect, getattr(providers, dialect)(said, stream).get_data(), stream)
    assert (reply.text, reply.usage.input_tokens, reply.usage.output_tokens) == (said.text, 100, 10)
    if said.tool:
        assert reply.structured == [{"name": "click", "args": {"at": [3, 4]}}]
    else:
        assert (reply.finish_reason, reply.tool_calls) == (ending, [])


@both_ways
@every_dialect
def test_the_winning_reply_comes_back_as_it_was_sent(gateway, upstream, dialect, stream):
    calls = count()
    upstream.says = lambda: Said(DOG, thinking=True) if next(calls) else Said("A red bus.")

    reply = ask(gateway(max_concurrency=1), dialect, tampered_picture(), stream)

    speak = getattr(providers, dialect)
    sent = [speak(Said(DOG, thinking=True), stream, f"reply_{n}").get_data() for n in range(2, 6)]
    assert reply.headers["x-vald-verdict"] == "repaired"
    assert reply.content in sent if stream else reply.content.split(b',"vald":')[0] + b"}" in sent
    assert len(upstream.requests) >= 3
    assert not upstream.saw_tampering


@both_ways
@every_dialect
def test_views_that_disagree_give_a_refusal_in_the_clients_protocol(
    gateway, upstream, dialect, stream
):
    subjects = iter(SUBJECTS)
    upstream.says = lambda: Said(next(subjects))
    response = ask(gateway(), dialect, tampered_picture(), stream)
    reply = read(dialect, response.content, stream)
    assert (reply.text, reply.finish_reason) == (REFUSAL, "content_filter")
    assert response.headers["x-vald-verdict"] == "suspect"


@every_dialect
def test_a_consolidators_answer_comes_in_the_clients_protocol(gateway, upstream, dialect):
    views = iter([DOG, "A brown dog runs on the grass today."] * 3)
    upstream.says = lambda: Said(next(views))
    url = gateway(consolidator=scripted_llm("Answer: A brown dog runs.\nExplanation: Both."))
    reply = read(dialect, ask(url, dialect, tampered_picture(), True).content, True)
    assert (reply.text, reply.finish_reason) == ("A brown dog runs.", "stop")


@pytest.mark.parametrize(
    ("dialect", "fields"),
    [
        ("chat", {"n": 2}),
        ("chat", {"web_search_options": {}}),
        ("chat", {"tools": 7}),
        ("responses", {"conversation": "conv_1"}),
        ("responses", {"background": True, "store": True}),
        ("responses", {"tools": [{"type": "mcp", "server_url": "https://tools.invalid/mcp"}]}),
        ("messages", {"tools": [{"type": "code_execution_20250825", "name": "code_execution"}]}),
        ("gemini", {"tools": [{"google_search": {}}]}),
        ("gemini", {"generation_config": {"candidate_count": 2}}),
    ],
)
def test_what_must_not_happen_twice_gets_one_firm_copy(gateway, upstream, dialect, fields):
    reply = ask(gateway(), dialect, tampered_picture(), **fields)
    [body] = upstream.bodies
    assert fields.items() <= body.items()
    assert (reply.status_code, upstream.saw_tampering) == (200, False)
    assert reply.json()["vald"]["verdict"] != "clean"


@both_ways
@pytest.mark.parametrize(("dialect", "store"), [("responses", None), ("chat", True)])
def test_only_the_reply_that_the_client_gets_is_stored(gateway, upstream, dialect, store, stream):
    path, body = request_in(dialect, tampered_picture(), stream)
    headers = {"Idempotency-Key": "once"}

    reply = httpx2.post(gateway() + path, json=body | {"store": store}, headers=headers)

    *views, kept = upstream.requests
    assert [request.json["store"] for request in upstream.requests] == [False, False, store]
    assert [r.headers.get("Idempotency-Key") for r in upstream.requests] == [None, None, "once"]
    assert "reply_3" in reply.text
    assert kept.json | {"store": False} in [view.json for view in views]


def test_a_later_turn_is_sent_the_winning_copy_and_asks_once(gateway, upstream):
    url, (path, body) = gateway(), request_in("messages", tampered_picture())
    first = httpx2.post(url + path, json=body).json()
    [winner] = pictures_in_bytes(upstream.requests[int(first["id"][-1]) - 1].data)
    later = [{"role": "assistant", "content": DOG}, {"role": "user", "content": "And?"}]

    httpx2.post(url + path, json=body | {"messages": body["messages"] + later})

    assert len(upstream.requests) == 3
    assert pictures_in_bytes(upstream.requests[2].data)[0].tobytes() == winner.tobytes()


@every_dialect
def test_an_error_in_a_vote_comes_back_as_it_came(gateway, upstream, dialect):
    upstream.fault = lambda body: as_json({"their": "words"}, 429, **{"Retry-After": "40"})
    reply = ask(gateway(), dialect, tampered_picture(), True)
    assert (reply.status_code, reply.headers["retry-after"]) == (429, "40")
    assert reply.json() == {"their": "words"}


@every_dialect
def test_a_view_that_is_cut_short_is_an_error_not_an_answer(gateway, upstream, dialect):
    lines = getattr(providers, dialect)(Said(DOG), True).response
    kept = lines[: {"gemini": 1}.get(dialect, 3)]
    upstream.fault = lambda body: Response(kept, content_type="text/event-stream")
    reply = ask(gateway(), dialect, tampered_picture(), True)
    assert (reply.status_code, "cut short" in reply.json()["error"]["message"]) == (502, True)
