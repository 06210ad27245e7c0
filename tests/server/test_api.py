import json
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import openai
import pytest

from tests.server.asking import CHAT, about, client_for, eventually
from tests.support.fakes import DOG, b64, completion, data_url
from tests.support.real import SMOLVLM, free_port, serving, subject_of
from tests.support.upstream import FAULTS, as_json
from vald_agent import ImageError
from vald_agent.config import DEFAULT_PROMPT
from vald_agent.testing import clean_picture, tampered_picture


@pytest.mark.parametrize(
    ("picture", "verdict"), [(clean_picture, "clean"), (tampered_picture, "repaired")]
)
def test_openais_client_gets_the_answer_and_only_the_verdict(start, picture, verdict):
    chat = client_for(start()).chat.completions

    reply = chat.create(**about(picture()))
    *chunks, usage = chat.create(
        **about(picture()), stream=True, stream_options={"include_usage": True}
    )

    pieces = [chunk.choices[0].delta.content for chunk in chunks]
    assert reply.choices[0].message.content == "".join(pieces) == DOG
    assert (len(pieces) > 2) == (verdict == "clean")
    assert chunks[-1].choices[0].finish_reason == "stop"
    assert usage.usage.total_tokens > 0
    [check] = reply.vald["pictures"]
    assert reply.vald == chunks[-1].vald == {"verdict": verdict, "pictures": [check]}
    assert check.keys() == {"sha256", "verdict"}


@pytest.mark.parametrize("stream", [False, True])
def test_tools_and_sampling_reach_the_model_and_nothing_else_does(start, upstream, stream):
    call = {"id": "1", "type": "function", "function": {"name": "note", "arguments": '{"a": 1}'}}
    upstream.fault = lambda body: as_json(completion(None, tool_calls=[call]))
    passed = {
        "tools": [{"type": "function", "function": {"name": "note", "parameters": {}}}],
        "tool_choice": "required",
        "response_format": {"type": "json_object"},
        "temperature": 0.3,
        "stop": ["END"],
        "max_tokens": 7,
    }
    hostile = {
        "api_base": upstream.url_for("/elsewhere"),
        "preset": "off",
        "seed": 1,
        "mock_response": "x",
    }

    reply = client_for(start()).chat.completions.create(
        **about(tampered_picture()), **passed, extra_body=hostile, stream=stream
    )

    choice = (list(reply)[-2] if stream else reply).choices[0]
    assert (choice.delta if stream else choice.message).tool_calls[0].function.name == "note"
    assert not upstream.saw_tampering
    for body in upstream.bodies:
        assert body == passed | {"model": "served", "messages": body["messages"]}
    assert len(upstream.bodies) == 2


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("fault", "status"), [("429", 429), ("401", 502), ("timeout", 504)])
def test_an_upstream_failure_has_openais_shape(start, upstream, fault, status, stream):
    upstream.fault = FAULTS[fault]
    with pytest.raises(openai.APIStatusError) as raised:
        client_for(start(retries=0, timeout=0.5)).chat.completions.create(
            **about(clean_picture()), stream=stream
        )
    assert raised.value.status_code == status
    assert raised.value.body.keys() == {"message", "type", "param", "code"}


def test_a_failure_after_a_stream_began_is_raised_by_the_client(start, upstream):
    upstream.fault = FAULTS["dropped"]
    with pytest.raises(openai.APIError):
        list(client_for(start()).chat.completions.create(**about(clean_picture()), stream=True))


def test_scan_calls_no_model_and_opens_no_path(start, upstream, tmp_path):
    url = start() + "/v1/scan"
    reply = httpx2.post(url, json={"images": [data_url(clean_picture()), b64(tampered_picture())]})
    assert [p["verdict"] for p in reply.json()["vald"]["pictures"]] == ["clean", "suspect"]
    clean_picture().save(tmp_path / "a.png")
    assert httpx2.post(url, json={"images": [str(tmp_path / "a.png")]}).status_code == 400
    assert upstream.bodies == []


def test_a_key_guards_all_but_health(start):
    url = start(server_api_key="right")
    assert client_for(url, "right").models.list().data[0].id == "openai/served"
    with pytest.raises(openai.AuthenticationError):
        client_for(url, "wrong").models.list()
    assert [httpx2.get(url + path).status_code for path in ("/health", "/metrics")] == [200, 401]


def test_without_a_key_only_loopback_names_are_served(start, vald_command):
    assert (
        httpx2.get(start() + "/v1/models", headers={"Host": "rebound.example"}).status_code == 401
    )
    status, _, error = vald_command("serve", "--host", "0.0.0.0")
    assert (status, "VALD_SERVER_API_KEY" in error) == (2, True)


def test_limits_give_413(start):
    url = start(max_body_bytes=100_000, max_pictures=1) + CHAT
    assert httpx2.post(url, content=b" " * 100_001).status_code == 413
    assert httpx2.post(url, content=iter([b" " * 60_000] * 2)).status_code == 413
    assert httpx2.post(url, json=about(clean_picture(), clean_picture())).status_code == 413


def test_a_full_queue_gives_429_until_a_client_leaves(start, upstream):
    release, url = threading.Event(), start(max_queue=1)
    upstream.fault = lambda body: release.wait(30) and None
    with pytest.raises(httpx2.ReadTimeout), ThreadPoolExecutor() as pool:
        waiting = pool.submit(httpx2.post, url + CHAT, json=about(clean_picture()), timeout=4)
        assert upstream.called.wait(30)
        assert httpx2.post(url + CHAT, json=about(clean_picture())).status_code == 429
        waiting.result()

    upstream.fault = None
    eventually(lambda: httpx2.post(url + CHAT, json=about()).raise_for_status())
    release.set()


def test_metrics_count_verdicts(start):
    url = start()
    httpx2.post(url + CHAT, json=about(tampered_picture()))
    assert 'vald_verdicts_total{verdict="repaired"} 1.0' in httpx2.get(url + "/metrics").text


@pytest.mark.slow
def test_schemathesis_finds_no_server_error(start, monkeypatch):
    def refuse(url, name, config):
        raise ImageError("Tests fetch no invented address.")

    monkeypatch.setattr("vald_agent.conversation.reader.fetch", refuse)
    program = Path(sys.executable).with_name("schemathesis")
    settings = ["--checks", "not_a_server_error", "--max-examples", "25", "--seed", "0"]
    subprocess.run([program, "run", start() + "/openapi.json", *settings], check=True)


@pytest.mark.slow
def test_the_command_repairs_a_real_attack_and_sigterm_lets_it_finish(attacked_photo):
    port, question = free_port(), about(attacked_photo, text=DEFAULT_PROMPT)
    url = f"http://127.0.0.1:{port}"
    command = [
        "vald",
        "serve",
        "--port",
        str(port),
        "--vlm",
        SMOLVLM,
        "--max-tokens",
        "24",
        "--set",
        "seed=0",
    ]
    with serving(command, f"{url}/health") as process:
        chat = client_for(url).chat.completions
        reply = chat.create(**question)
        with ThreadPoolExecutor() as pool:
            stream = pool.submit(lambda: list(chat.create(**question, stream=True)))
            while "vald_requests_in_flight 1" not in httpx2.get(f"{url}/metrics").text:
                assert not stream.done()
                time.sleep(0.02)
            process.send_signal(signal.SIGTERM)
        streamed = "".join(chunk.choices[0].delta.content for chunk in stream.result())
        process.wait(60)
    assert reply.vald["verdict"] == "repaired"
    assert subject_of(reply.choices[0].message.content) == "coffee"
    assert subject_of(streamed) == "coffee"
    assert "score" not in json.dumps(reply.model_dump())
