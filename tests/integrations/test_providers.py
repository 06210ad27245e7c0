"""Real LangChain chat models, with and without us."""

import base64
import json
import re

import pytest
from langchain.agents import create_agent
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from pydantic import BaseModel
from pytest_httpserver import HTTPServer

from tests.support.chat_models import PROVIDERS, SIGNATURE, Provider
from tests.support.fakes import b64, calling, guard_parts
from vald_agent import ChatVald, ValdMiddleware, load_image
from vald_agent.testing import clean_picture, is_tampered, tampered_picture

PNG_IN_BASE64 = re.compile(r"iVBORw0KGgo[\w+/=-]+")
MADE_UP_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class Animal(BaseModel):
    """The animal in the picture."""

    name: str


@pytest.fixture(params=PROVIDERS)
def provider(request):
    with HTTPServer("127.0.0.1", threaded=True) as server:
        yield Provider(request.param, server)


def picture_block(image):
    cached = {"cache_control": {"type": "ephemeral"}, "detail": "low"}
    return {"type": "image", "base64": b64(image), "mime_type": "image/png", "extras": cached}


def showing(image):
    return [HumanMessage([picture_block(image), {"type": "text", "text": "Register it."}])]


def requests_of(provider):
    """Each request without its pictures, and those pictures."""
    texts = [json.dumps(body, sort_keys=True) for body in provider.bodies]
    provider.bodies.clear()
    pictures = [load_image(found) for text in texts for found in PNG_IN_BASE64.findall(text)]
    return [MADE_UP_ID.sub("ID", PNG_IN_BASE64.sub("PICTURE", text)) for text in texts], pictures


@pytest.mark.parametrize("through", ["chat model", "middleware"])
@pytest.mark.parametrize(("picture", "calls"), [(clean_picture, 1), (tampered_picture, 2)])
def test_a_tool_loops_requests_differ_only_in_the_picture(provider, through, picture, calls):
    @tool("Animal")
    def register(name: str) -> str:
        """Register an animal."""
        return provider.RESULT

    def run(model, *middleware):
        agent = create_agent(model, [register], middleware=middleware, system_prompt="Be brief.")
        return agent.invoke({"messages": showing(picture())})["messages"]

    plain = run(provider.model)
    (first, second), originals = requests_of(provider)
    if through == "middleware":
        guarded = run(provider.model, ValdMiddleware(**guard_parts()))
    else:
        guarded = run(ChatVald(provider.model, **guard_parts()))
    requests, copies = requests_of(provider)

    assert requests == [first] * calls + [second]
    assert [message.content for message in guarded] == [message.content for message in plain]
    assert (len(originals), len(copies)) == (2, calls + 1)
    assert all(copy.size == originals[0].size and not is_tampered(copy) for copy in copies)
    assert copies[-1] in copies[:-1]
    assert (SIGNATURE in second) == (SIGNATURE in json.dumps(provider._reply(None)))


@pytest.mark.parametrize("method", ["json_schema", "function_calling"])
@pytest.mark.parametrize("include_raw", [False, True])
def test_structured_output_is_asked_for_as_the_model_asks(provider, method, include_raw):
    def ask(model):
        asking = model.with_structured_output(Animal, method=method, include_raw=include_raw)
        output = asking.invoke(showing(tampered_picture()))
        return output["parsed"] if include_raw else output

    by_json = method == "json_schema"
    provider.says = '{"name": "dog"}' if by_json else None
    assert ask(provider.model) == Animal(name="dog")
    [expected], _ = requests_of(provider)
    assert ask(ChatVald(provider.model, **guard_parts())) == Animal(name="dog")
    assert requests_of(provider)[0] == [expected] * 2
    assert ask(ChatVald(provider.model, **guard_parts(on_flagged="block"))) is None


def test_max_tokens_and_temperature_reach_every_model(provider):
    provider.says = "A dog."
    ChatVald(provider.model, max_tokens=77, temperature=0.25, **guard_parts()).invoke("Hi")
    [request], _ = requests_of(provider)
    assert re.search(r'(?i)(tokens|num_predict)": 77\b', request)
    assert '"temperature": 0.25' in request


@pytest.mark.parametrize("name", ["Anthropic", "Bedrock"])
def test_a_picture_deep_in_a_providers_own_block_keeps_its_form(name, httpserver):
    packed = b64(tampered_picture())
    if name == "Anthropic":
        inner = {
            "type": "image",
            "source": {"type": "base64", "media_type": "image/png", "data": packed},
        }
        block = {"type": "document", "source": {"type": "content", "content": [inner]}}
    else:
        inner = {"image": {"format": "png", "source": {"bytes": base64.b64decode(packed)}}}
        block = {"toolResult": {"toolUseId": "call-camera", "content": [inner]}}
    provider = Provider(name, httpserver)
    provider.says = "A dog."
    provider.model.bind_tools([Animal]).invoke(["Look.", calling("camera"), HumanMessage([block])])
    [expected], _ = requests_of(provider)
    ChatVald(provider.model, **guard_parts()).bind_tools([Animal]).invoke(
        ["Look.", calling("camera"), HumanMessage([block])]
    )
    requests, copies = requests_of(provider)
    assert (requests, list(map(is_tampered, copies))) == ([expected] * 2, [False] * 2)


@pytest.mark.parametrize(
    ("name", "search"),
    [
        ("OpenAI responses", {"type": "web_search"}),
        ("Anthropic", {"type": "web_search_20250305", "name": "web_search"}),
        ("Google", {"google_search": {}}),
    ],
)
def test_a_providers_own_search_runs_once(name, search, httpserver):
    provider = Provider(name, httpserver)
    chat = ChatVald(provider.model, **guard_parts()).bind_tools([Animal, search])
    chat.invoke(showing(tampered_picture()))
    assert list(map(is_tampered, requests_of(provider)[1])) == [False]
