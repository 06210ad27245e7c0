"""What `ChatVald(vlm=...)` carries to a LiteLLM model and back."""

import pytest
from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from tests.support.chat_models import SIGNATURE, anthropic
from tests.support.fakes import DOG, asking, b64, completion, guard_parts
from tests.support.upstream import as_json
from vald_agent import ChatVald, ModelError
from vald_agent.testing import clean_picture, tampered_picture

CACHED = {"cache_control": {"type": "ephemeral"}}
PICTURES = pytest.mark.parametrize("picture", [clean_picture, tampered_picture])


@pytest.fixture
def chat(upstream):
    return ChatVald(**guard_parts(**upstream.settings()))


def call(arguments, **fields):
    function = {"name": "log", "arguments": arguments}
    return {"id": "1", "type": "function", "function": function, **fields}


@PICTURES
def test_reasoning_and_signatures_are_kept_both_ways(chat, upstream, picture):
    signed = call('{"a": 1}', extra_content={"google": {"thought_signature": "c2ln"}})
    reply = completion(None, tool_calls=[signed], reasoning_content="Four legs.")
    upstream.fault = lambda body: as_json(reply)

    first = chat.invoke([asking(picture())])
    chat.invoke([asking(picture()), first, ToolMessage("Done.", tool_call_id="1")])

    sent_back = upstream.bodies[-1]["messages"][1]
    assert sent_back["reasoning_content"] == first.additional_kwargs["reasoning_content"]
    assert sent_back["tool_calls"][0]["extra_content"] == signed["extra_content"]


@PICTURES
def test_claudes_thinking_and_cache_markers_are_kept(httpserver, picture):
    httpserver.expect_request("/v1/messages").respond_with_json(anthropic(None))
    settings = {"vlm_api_base": httpserver.url_for("").rstrip("/"), "vlm_api_key": "unused"}
    chat = ChatVald("anthropic/claude-sonnet-4-5", **guard_parts(**settings))
    block = {"type": "image", "base64": b64(picture()), "mime_type": "image/png", "extras": CACHED}
    asked = HumanMessage([block, {"type": "text", "text": "Register it.", **CACHED}])
    tools = [{"name": "Animal", "parameters": {"type": "object", "properties": {}}}]

    first = chat.bind_tools(tools).invoke([asked])
    chat.bind_tools(tools).invoke([asked, first, ToolMessage("Done.", tool_call_id="toolu_1")])

    user, assistant, _ = httpserver.log[-1][0].get_json()["messages"]
    assert [each["cache_control"] for each in user["content"]] == [CACHED["cache_control"]] * 2
    assert assistant["content"][0]["signature"] == SIGNATURE


def test_a_pictures_detail_is_kept(chat, upstream):
    block = {"type": "image", "base64": b64(clean_picture()), "mime_type": "image/png"}
    chat.invoke([HumanMessage([block | {"extras": {"detail": "low"}}])])
    assert upstream.bodies[0]["messages"][0]["content"][0]["image_url"]["detail"] == "low"


@PICTURES
def test_a_refusal_is_marked_as_one(chat, upstream, picture):
    upstream.fault = lambda body: as_json(completion(None, refusal="I won't."))
    reply = chat.invoke([asking(picture())])
    assert (reply.text, reply.response_metadata["finish_reason"]) == ("I won't.", "content_filter")
    assert reply.response_metadata["vald"]["answer"] is None


@PICTURES
def test_a_cut_off_tool_call_says_so_and_can_be_sent_back(chat, upstream, picture):
    body = completion(None, tool_calls=[call('{"a": "lo')])
    body["choices"][0]["finish_reason"] = "length"
    upstream.fault = lambda _: as_json(body)
    reply = chat.invoke([asking(picture())])
    assert (reply.response_metadata["finish_reason"], reply.tool_calls) == ("length", [])

    upstream.fault = None
    assert (
        chat.invoke([asking(picture()), reply, ToolMessage("Again.", tool_call_id="1")]).text == DOG
    )
    assert (
        upstream.bodies[-1]["messages"][1]["tool_calls"][0]["function"]["arguments"] == '{"a": "lo'
    )


def test_a_tool_result_that_is_only_a_data_url_is_checked(chat, upstream):
    url = asking(tampered_picture()).content[0]["image_url"]["url"]
    asked = AIMessage("", tool_calls=[{"name": "camera", "args": {}, "id": "1"}])
    reply = chat.invoke(["Look.", asked, ToolMessage(url, tool_call_id="1")])
    assert reply.response_metadata["vald"]["verdict"] == "repaired"
    assert all(body["messages"][2]["content"] != url for body in upstream.bodies)


def test_a_context_overflow_has_langchains_class_too_and_is_not_retried(chat, upstream):
    error = {"message": "Too long.", "code": "context_length_exceeded"}
    upstream.fault = lambda body: as_json({"error": error}, 400)
    with pytest.raises(ContextOverflowError) as raised:
        chat.invoke([asking(clean_picture())])
    assert (isinstance(raised.value, ModelError), len(upstream.bodies)) == (True, 1)
