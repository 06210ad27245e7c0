"""Real clients and a real LiteLLM proxy, from the environment of scripts/install-clients."""

import json
import os
import subprocess
from itertools import cycle

import httpx2
import pytest

from tests.server.asking import about, ask
from tests.support.fakes import DOG, b64
from tests.support.providers import Said
from tests.support.real import ROOT, free_port, serving
from tests.support.upstream import pictures_in_bytes
from vald_agent.config import REFUSAL
from vald_agent.testing import clean_picture, tampered_picture

PROGRAMS = ROOT / ".venv-clients" / "bin"
SILENT = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
    "DO_NOT_TRACK": "1",
    "LITELLM_OFFLINE_MODE": "true",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_AUTOROUTER_PRESETS": "True",
    "LITELLM_LOCAL_BLOG_POSTS": "True",
    "LITELLM_LOCAL_POLICY_TEMPLATES": "True",
    "LITELLM_MODE": "PRODUCTION",
    "PYTHONPATH": "",
}
CLIENTS = [
    "openai_chat",
    "openai_responses",
    "openai_agents",
    "pydantic_agent",
    "anthropic_messages",
]
BECOME = "import os, sys; os.execv(sys.argv[1], sys.argv[1:])"
PROXY = """
model_list:
  - model_name: any
    litellm_params: {{model: hosted_vllm/served, api_base: "{model}/v1", api_key: unused}}
litellm_settings: {{telemetry: false}}
general_settings: {{master_key: sk-of-the-proxy}}
guardrails:
  - guardrail_name: vald
    litellm_params:
      guardrail: generic_guardrail_api
      mode: pre_call
      default_on: true
      api_base: {vald}
      api_key: ours
      forward_messages_as_sent: true
"""

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not PROGRAMS.exists(), reason="run scripts/install-clients"),
]


@pytest.fixture(scope="module")
def run_loop():
    command = [PROGRAMS / "python", ROOT / "tests/clients/loops.py"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | SILENT, **pipes) as process:

        def run(client, url, picture, stream):
            print(json.dumps([client, url, b64(picture), stream]), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield run


def check_loops(run_loop, client, url, upstream):
    for seed, stream in enumerate([False, True]):
        for picture in (clean_picture(seed), tampered_picture(seed)):
            assert run_loop(client, url, picture, stream) == {"noted": [DOG], "answer": DOG}
    assert all(pictures_in_bytes(request.data) for request in upstream.requests)
    assert not upstream.saw_tampering


@pytest.mark.parametrize("client", [*CLIENTS, "google_genai"])
def test_a_client_runs_its_tool_loop_through_the_gateway(run_loop, gateway, upstream, client):
    check_loops(run_loop, client, gateway(), upstream)
    for request in upstream.requests:
        assert "the-clients-key" in str(request.headers)
        assert "theirs" in request.path or request.json["model"] == "theirs"


@pytest.mark.parametrize("client", CLIENTS)
def test_a_client_runs_its_tool_loop_on_our_own_model(run_loop, start, upstream, client):
    check_loops(run_loop, client, start(), upstream)


@pytest.mark.parametrize("client", [*CLIENTS, "google_genai"])
def test_a_client_can_read_our_refusal(run_loop, gateway, upstream, client):
    subjects = cycle(["A red bus.", "Two cats.", "Some soup.", "One tall tree.", "My old shoe."])
    upstream.says, url = lambda: Said(next(subjects)), gateway()
    for stream in (False, True):
        answer = run_loop(client, url, tampered_picture(), stream)["answer"]
        assert REFUSAL[14:40] in answer  # The agent frameworks raise it as an error of their own.


def test_a_litellm_proxy_uses_us_as_its_guardrail(gateway, upstream, tmp_path):
    port, settings = free_port(), tmp_path / "proxy.yaml"
    settings.write_text(PROXY.format(model=upstream.address, vald=gateway(server_api_key="ours")))
    command = ["--config", str(settings), "--host", "127.0.0.1", "--port", str(port)]
    url, key = f"http://127.0.0.1:{port}", {"Authorization": "Bearer sk-of-the-proxy"}
    health, opaque = f"{url}/health/liveliness", about()
    opaque["messages"][0]["content"].append({"type": "file", "file": {"file_id": "file-1"}})

    with serving(["python", "-c", BECOME, str(PROGRAMS / "litellm"), *command], health, **SILENT):
        replies = [
            ask(url, dialect, picture, headers=key)
            for dialect in ("chat", "responses", "messages")
            for picture in (clean_picture(), tampered_picture())
        ]
        blocked = httpx2.post(f"{url}/v1/chat/completions", json=opaque, headers=key)

    assert [DOG in reply.text for reply in replies] == [True] * 6
    asked = [request.data for request in upstream.requests if request.method == "POST"]
    assert [len(pictures_in_bytes(content)) for content in asked] == [1] * 6
    assert not upstream.saw_tampering
    assert (blocked.status_code, REFUSAL in blocked.text) == (400, True)
