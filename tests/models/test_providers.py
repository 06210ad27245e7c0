"""What LiteLLM must keep on the way to each provider and back."""

import contextvars
import gc
import json
import re
import traceback
import weakref

import pytest
from pydantic import SecretStr
from werkzeug import Response

from tests.support import providers
from tests.support.providers import SIGNATURE, THOUGHT, Said, event_stream
from tests.support.upstream import as_json
from vald_agent import Config, ModelError
from vald_agent.errors import ContextOverflow
from vald_agent.models.hosted import HostedModel

OPENAI, CLAUDE, GEMINI = "openai/served", "anthropic/claude-sonnet-4-5", "gemini/gemini-2.5-flash"
SPEAKS = {OPENAI: providers.chat, CLAUDE: providers.messages, GEMINI: providers.gemini}
HELLO = [{"role": "user", "content": "Hello"}]
KEY = "sk-very-secret"
both_ways = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


@pytest.fixture
def ask(httpserver):
    """Asks a provider that gives `replies` in turn, the last for ever."""

    def ask(name, *replies, stream=False, conversation=HELLO, **options):
        def answer(request):
            if request.path == "/api/show":
                return as_json({})
            ask.sent.append(json.loads(request.data))
            reply = replies[min(len(ask.sent), len(replies)) - 1]
            return SPEAKS[name](reply, stream) if isinstance(reply, Said) else reply

        ask.sent, ask.pieces = [], []
        httpserver.clear()
        httpserver.expect_request(re.compile("")).respond_with_handler(answer)
        base = f"http://127.0.0.1:{httpserver.port}"
        model = HostedModel(name, base, SecretStr(KEY), Config(deadline=20))
        return model.generate([conversation], ask.pieces.append if stream else None, **options)[0]

    return ask


@both_ways
@pytest.mark.parametrize("name", SPEAKS)
@pytest.mark.parametrize(
    ("ending", "reason"), [("stop", "stop"), ("length", "length"), ("refusal", "content_filter")]
)
def test_a_reply_says_how_it_ended(ask, name, ending, reason, stream):
    text = "" if (name, ending) == (GEMINI, "refusal") else "Some words."  # Gemini gives none.
    reply = ask(name, Said(text, ending=ending), stream=stream)
    assert (reply.text, reply.finish_reason) == (text, reason)
    assert "".join(ask.pieces) == text * stream
    assert json.loads(json.dumps(reply.native))["object"] == "chat.completion"


@both_ways
def test_a_tool_call_that_was_cut_off_keeps_its_text(ask, stream):
    reply = ask(OPENAI, Said(tool="note", arguments='{"a": "b', ending="length"), stream=stream)
    assert (reply.tool_calls[0]["args"], reply.finish_reason) == ('{"a": "b', "length")


@both_ways
@pytest.mark.parametrize("name", SPEAKS)
def test_reasoning_and_signatures_survive_a_tool_loop(ask, name, stream):
    tools = [{"type": "function", "function": {"name": "note", "parameters": {"type": "object"}}}]
    first = ask(name, Said(tool="note", thinking=True), stream=stream, tools=tools)
    message = first.native["choices"][0]["message"]
    result = {"role": "tool", "tool_call_id": first.tool_calls[0]["id"], "content": "Noted."}

    ask(name, Said("Done."), conversation=[*HELLO, message, result], tools=tools)

    assert message["reasoning_content"] == THOUGHT
    assert SIGNATURE in json.dumps(ask.sent)
    assert THOUGHT in json.dumps(ask.sent)


@both_ways
@pytest.mark.parametrize(
    ("name", "status", "fault"),
    [
        (OPENAI, 400, {"message": "Too long.", "code": "context_length_exceeded"}),
        (OPENAI, 500, {"message": "the request exceeds the available context size", "code": 500}),
        (CLAUDE, 400, {"message": "prompt is too long: 9 > 8", "type": "invalid_request_error"}),
    ],
)
def test_a_context_overflow_has_its_own_class_and_is_not_retried(ask, name, status, fault, stream):
    with pytest.raises(ContextOverflow) as raised:
        ask(name, as_json({"error": fault}, status), stream=stream)
    assert (len(ask.sent), raised.value.status) == (1, 400)
    assert raised.value.code == "context_length_exceeded"


@both_ways
@pytest.mark.parametrize(
    ("name", "field"), [(OPENAI, "code"), (CLAUDE, "type"), (GEMINI, "status")]
)
def test_an_error_keeps_its_status_code_and_wait_but_not_the_key(ask, name, field, stream):
    fault = {"error": {"message": f"Slow down, {KEY}", field: "their_code"}}
    with pytest.raises(ModelError) as raised:
        ask(name, as_json(fault, 429, **{"Retry-After": "40"}), stream=stream)
    error = raised.value
    assert (error.status, error.code, error.retry_after) == (429, "their_code", "40")
    assert KEY not in "".join(traceback.format_exception(error))
    assert error.__context__ is None


def overloaded_after(count):
    lines = providers.messages(Said("Some words."), True).response[:count]
    fault = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    failure = event_stream([fault], named=True).response
    return Response(lines + failure, content_type="text/event-stream")


@pytest.mark.parametrize(
    ("name", "failure"),
    [
        (CLAUDE, overloaded_after(0)),
        (CLAUDE, overloaded_after(2)),
        (GEMINI, as_json({"error": {"message": "Slow down"}}, 429, **{"Retry-After": "0"})),
        (OPENAI, event_stream([{"error": {"message": "Slow down", "code": 429}}])),
    ],
)
def test_a_stream_that_fails_before_its_first_word_is_retried(ask, name, failure):
    reply = ask(name, failure, Said("Some words."), stream=True)
    assert (reply.text, "".join(ask.pieces), len(ask.sent)) == ("Some words.", "Some words.", 2)


def test_a_stream_that_fails_after_its_first_word_is_not_repeated(ask):
    with pytest.raises(ModelError):
        ask(CLAUDE, overloaded_after(3), Said("Some words."), stream=True)
    assert (ask.pieces, len(ask.sent)) == (["Some "], 1)


@pytest.mark.parametrize(("name", "kept"), [(OPENAI, 2), (CLAUDE, 3), (GEMINI, 1)])
def test_a_dropped_stream_is_an_error(ask, name, kept):
    lines = SPEAKS[name](Said("Some words."), True).response[:kept]
    with pytest.raises(ModelError):
        ask(name, Response(lines, content_type="text/event-stream"), stream=True)


@pytest.mark.parametrize("provider", ["ollama", "ollama_chat"])
def test_ollama_streams(ask, provider):
    def line(text, **ending):
        said = {"response": text, "message": {"role": "assistant", "content": text}}
        return json.dumps({"model": "gemma3", "done": bool(ending)} | said | ending) + "\n"

    lines = [line("Some "), line("words."), line("", done_reason="stop", eval_count=2)]
    reply = ask(f"{provider}/gemma3", Response(lines), stream=True)
    assert (reply.text, ask.pieces) == ("Some words.", ["Some ", "words."])


def test_a_setting_that_changes_nothing_suits_any_provider(ask):
    ask(CLAUDE, Said("Hi."), presence_penalty=0, top_p=0)
    assert (ask.sent[0]["top_p"], "presence_penalty" in ask.sent[0]) == (0, False)
    ask(OPENAI, Said("Hi."), presence_penalty=0)
    assert ask.sent[0]["presence_penalty"] == 0
    with pytest.raises(ModelError, match="presence_penalty"):
        ask(CLAUDE, Said("Hi."), presence_penalty=1)


def test_azure_gets_max_completion_tokens_under_that_name(ask):
    ask("azure/mine", providers.chat(Said("Hi."), False), max_completion_tokens=9)
    assert (ask.sent[0]["max_completion_tokens"], "max_tokens" in ask.sent[0]) == (9, False)


@pytest.mark.parametrize("name", SPEAKS)
@pytest.mark.parametrize("arguments", ["", '{"a": "b'])
def test_broken_arguments_in_the_history_are_passed_on(ask, name, arguments):
    call = {"id": "1", "type": "function", "function": {"name": "note", "arguments": arguments}}
    history = [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "Bad arguments."},
    ]
    assert ask(name, Said("Sorry."), conversation=HELLO + history).text == "Sorry."


def test_the_network_loop_keeps_nothing_of_the_callers_context(ask):
    class Request:
        pass

    variable, request = contextvars.ContextVar("request"), Request()
    held, token = weakref.ref(request), variable.set(request)
    ask(OPENAI, Said("Hi."))
    variable.reset(token)
    del request, token
    gc.collect()
    assert held() is None
