"""What real LangSmith and OTLP clients upload, captured on loopback."""

import json
import os
import subprocess
import sys
from collections import defaultdict

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from werkzeug import Response

from tests.support.real import ROOT

PNG_IN_BASE64 = b"iVBORw0KGgo"
PROGRAM = """
import asyncio, langsmith
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tracers.langchain import wait_for_all_tracers
from tests.support.fakes import *
from vald_agent import ChatVald, ValdMiddleware, hide_pictures
from vald_agent.testing import *

model = GullibleChat(honest=[AIMessage("A brown dog runs fast."), AIMessage("A brown dog runs.")])
parts = guard_parts(consolidator=scripted_llm("Answer: " + DOG), consolidator_api_key="sk-secret")
messages = [asking(tampered_picture())]
{call}
wait_for_all_tracers()
"""
CALLS = {
    "ask": "fake_vald(DOG, DOG + ' Fast.', **parts).ask(encode(tampered_picture(), 'PNG'))",
    "invoke": "ChatVald(model, **parts).invoke(messages)",
    "ainvoke": "asyncio.run(ChatVald(model, **parts).ainvoke(messages))",
    "stream": "list(ChatVald(model, **parts).stream(messages))",
    "generate": "ChatVald(model, **parts).generate([messages])",
    "chain": "RunnableLambda(lambda _: ChatVald(model, **parts).invoke(messages).text).invoke(0)",
    "agent": "langsmith.configure(client=langsmith.Client("
    "hide_inputs=hide_pictures, hide_outputs=hide_pictures));"
    "create_agent(model, middleware=[ValdMiddleware(**parts)]).invoke({'messages': messages})",
}


def run_traced(call, **variables):
    environment = os.environ | {"LANGSMITH_TRACING": "true"} | variables
    program = PROGRAM.format(call=call)
    command = [sys.executable, "-c", program]
    ended = subprocess.run(command, env=environment, cwd=ROOT, capture_output=True, check=False)
    assert (ended.returncode, ended.stderr.decode()) == (0, "")


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_a_run_is_one_tree_without_pictures_or_keys(httpserver, call):
    runs, bodies = defaultdict(dict), []

    def receive(request):
        bodies.append(request.get_data())
        for name, part in request.form.items(multi=True):
            _, run, *field = name.split(".")
            runs[run] |= {field[0]: json.loads(part)} if field else json.loads(part)
        return Response(status=202)

    httpserver.expect_request("/info").respond_with_json({"version": "0.12.0"})
    httpserver.expect_request("/runs/multipart").respond_with_handler(receive)
    endpoint = httpserver.url_for("").rstrip("/")
    run_traced(
        call,
        LANGSMITH_ENDPOINT=endpoint,
        LANGSMITH_API_KEY="langsmith-key",
        LANGSMITH_DISABLE_RUN_COMPRESSION="true",
    )

    [root] = [run for run in runs.values() if not run.get("parent_run_id")]
    assert {run["trace_id"] for run in runs.values()} == {root["id"]}
    named = {run["name"]: run for run in runs.values()}
    assert {"answer_views", "late_detection", "consolidation"} <= named.keys()
    [score] = named["early_detection"]["outputs"]["pins"][0]["check"]["scores"]
    assert (score["value"], score["threshold"]) == (1, 0.5)
    assert named["llm"]["extra"]["metadata"]["prompt_version"] == "caption/v1"
    views = [r for r in runs.values() if r["extra"]["metadata"].get("purpose") == "view"]
    assert [(r["run_type"], "usage_metadata" in r["outputs"]) for r in views] == [("llm", True)] * 2
    for secret in (PNG_IN_BASE64, b"PNG", b"sk-secret", b"langsmith-key"):
        assert secret not in b"".join(bodies)


def test_otlp_gets_the_same_tree_and_no_langsmith_key(httpserver):
    httpserver.expect_request("/v1/traces").respond_with_data("")
    httpserver.expect_request("/info").respond_with_json({})
    run_traced(
        CALLS["invoke"],
        LANGSMITH_TRACING_MODE="otel",
        LANGSMITH_ENDPOINT=f"http://127.0.0.1:{httpserver.port}",
        LANGSMITH_API_KEY="langsmith-key",
        OTEL_EXPORTER_OTLP_ENDPOINT=httpserver.url_for(""),
    )

    uploads = [request for request, _ in httpserver.log if request.path == "/v1/traces"]
    batches = [ExportTraceServiceRequest.FromString(upload.data) for upload in uploads]
    spans = [s for b in batches for r in b.resource_spans for c in r.scope_spans for s in c.spans]
    assert {"ChatVald", "early_detection", "consolidation", "llm"} <= {s.name for s in spans}
    assert len({span.trace_id for span in spans}) == 1
    assert "gen_ai.usage.input_tokens" in {a.key for span in spans for a in span.attributes}
    everything = b"".join(upload.data + str(upload.headers).encode() for upload in uploads)
    assert b"caption/v1" in everything
    for secret in (PNG_IN_BASE64, b"sk-secret", b"langsmith-key"):
        assert secret not in everything
