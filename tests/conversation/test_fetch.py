"""Picture addresses, against a server of our own on loopback."""

import gzip
import time

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from pytest_httpserver import HTTPServer
from werkzeug import Response

from tests.support.fakes import GullibleChat, b64, guard_parts, pictures_sent
from vald_agent import ChatVald, ImageError
from vald_agent.conversation.swap import REMOVED
from vald_agent.images.export import encode
from vald_agent.testing import clean_picture, tampered_picture

CLEAN, TAMPERED = encode(clean_picture(), "PNG"), encode(tampered_picture(), "PNG")
PNG, B64 = "image/png", b64(clean_picture())


@pytest.fixture
def server():
    with HTTPServer("127.0.0.1", threaded=True) as server:
        yield server


def chat(model=None, **fields):
    settings = {"allowed_hosts": ["127.0.0.1"], "preset": "detect"} | fields
    return ChatVald(model or GullibleChat(), **guard_parts(**settings))


def showing(url):
    return HumanMessage([{"type": "image_url", "image_url": {"url": url}}])


async def test_the_model_gets_the_bytes_we_checked_and_history_is_not_fetched_again(server):
    server.expect_oneshot_request("/a").respond_with_data(CLEAN)
    server.expect_request("/a").respond_with_data(TAMPERED)
    model, first = GullibleChat(), showing(server.url_for("/a"))
    guarded = chat(model)

    reply = await guarded.ainvoke([first])
    guarded.invoke([first, reply, "And?"])

    assert len(server.log) == 1
    assert [pictures_sent(call)[0].tobytes() for call in model.seen] == [
        clean_picture().tobytes()
    ] * 2
    assert guarded.invoke([first]).response_metadata["vald"]["verdict"] == "repaired"


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_loopback_is_refused_unless_allowed(server, host):
    with pytest.raises(ImageError, match="allowed_hosts") as raised:
        chat(allowed_hosts=[]).invoke([showing(f"http://me:secret@{host}:{server.port}/a?secret")])
    assert server.log == []
    assert "secret" not in str(raised.value)


def test_a_redirect_is_vetted_like_the_first_address(server):
    server.expect_request("/a").respond_with_data(CLEAN)
    for path, host in (("/near", "127.0.0.1"), ("/far", "localhost")):
        location = {"Location": f"http://{host}:{server.port}/a"}
        server.expect_request(path).respond_with_data("", 302, location)
    with pytest.raises(ImageError, match="localhost is a private"):
        chat().invoke([showing(server.url_for("/far"))])
    assert len(server.log) == 1
    assert chat().invoke([showing(server.url_for("/near"))]).text


def trickle():
    for _ in range(40):
        time.sleep(0.05)
        yield b"x"


@pytest.mark.parametrize(
    ("respond", "cause"),
    [
        (lambda _: Response(iter([b"x" * 999] * 9)), "larger than the limit"),
        (
            lambda _: Response(gzip.compress(CLEAN), headers={"Content-Encoding": "gzip"}),
            "compress",
        ),
        (lambda _: Response(status=404), "404"),
    ],
)
def test_a_bad_download_names_its_cause(server, respond, cause):
    server.expect_request("/a").respond_with_handler(respond)
    with pytest.raises(ImageError, match=cause):
        chat(max_fetch_bytes=5000).invoke([showing(server.url_for("/a"))])


def test_the_time_limit_covers_the_whole_download(server):
    server.expect_request("/a").respond_with_handler(lambda _: Response(trickle()))
    with pytest.raises(ImageError, match="did not arrive"):
        chat(fetch_timeout=0.3).invoke([showing(server.url_for("/a"))])


def test_an_expired_address_fails_its_own_turn_and_later_turns_see_a_note(server):
    server.expect_oneshot_request("/a").respond_with_data(CLEAN)
    server.expect_request("/a").respond_with_data("", 403)
    model, first = GullibleChat(), showing(server.url_for("/a"))
    reply = chat().invoke([first])

    restarted = chat(model)
    for _ in range(2):
        restarted.invoke([first, reply, "And?"])

    assert [call[0].content for call in model.seen] == [[{"type": "text", "text": REMOVED}]] * 2
    assert len(server.log) == 2
    with pytest.raises(ImageError, match="403"):
        restarted.invoke([first])


@pytest.mark.parametrize(
    ("by_address", "inline"),
    [
        (
            lambda url: {"type": "image", "source": {"type": "url", "url": url}, "a": 1},
            {"type": "image", "source": {"type": "base64", "media_type": PNG, "data": B64}, "a": 1},
        ),
        (
            lambda url: {"fileData": {"mimeType": "image/jpeg", "fileUri": url}},
            {"inlineData": {"mimeType": PNG, "data": B64}},
        ),
        (
            lambda url: {"type": "media", "mime_type": PNG, "file_uri": url},
            {"type": "media", "mime_type": PNG, "data": B64},
        ),
        (
            lambda url: {"type": "input_file", "file_url": url},
            {"type": "input_file", "file_data": f"data:{PNG};base64,{B64}"},
        ),
    ],
    ids=["Anthropic", "Gemini", "LangChain's Google", "Responses"],
)
def test_an_address_gives_way_to_its_file_in_the_same_providers_form(server, by_address, inline):
    server.expect_request("/a.png").respond_with_data(CLEAN)
    model = GullibleChat()
    chat(model).invoke([HumanMessage([by_address(server.url_for("/a.png"))])])
    assert model.seen[0][0].content == [inline]


def test_a_computer_tools_screenshot_is_fetched_though_it_is_the_whole_text(server):
    server.expect_request("/a").respond_with_data(TAMPERED)
    kind = {"type": "computer_call_output"}
    shot = ToolMessage(server.url_for("/a"), tool_call_id="1", additional_kwargs=kind)
    assert chat().invoke([shot]).response_metadata["vald"]["verdict"] == "repaired"


def test_a_turns_addresses_share_one_limit_of_bytes(server):
    server.expect_request("/a").respond_with_data(CLEAN)
    messages = [HumanMessage([showing(server.url_for(f"/a?{n}")).content[0] for n in range(30)])]
    guarded = chat(max_bytes=int(2.5 * len(CLEAN)))
    with pytest.raises(ImageError, match=r"takes this request to .* max_bytes"):
        guarded.invoke(messages)
    assert len(server.log) == 3

    guarded.invoke([*messages, AIMessage("Too many."), "Never mind."])
    assert len(server.log) < 15
