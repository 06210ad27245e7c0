"""Every block form that providers use, and hostile nesting."""

import base64
import contextlib

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage

from tests.support.fakes import GullibleChat, b64, calling, data_url, guard_parts, pictures_sent
from vald_agent import ChatVald, ImageError
from vald_agent.testing import clean_picture, tampered_picture

B64, URL, PNG = b64(tampered_picture()), data_url(tampered_picture()), "image/png"
ANTHROPIC = {"type": "image", "source": {"type": "base64", "media_type": PNG, "data": B64}}
BEDROCK = {"image": {"format": "png", "source": {"bytes": base64.b64decode(B64)}}}
NOISE = base64.b64encode(bytes(range(256)) * 4).decode()
PICTURES = [
    {"type": "image", "base64": B64, "mime_type": PNG},
    {"type": "image", "url": URL},
    {"type": "image", "source_type": "base64", "data": B64, "mime_type": PNG},
    {"type": "image", "data": B64, "mimeType": PNG},
    {"type": "image", "image": tampered_picture()},
    {"type": "file", "base64": B64, "mime_type": PNG},
    {"type": "file", "base64": B64, "mime_type": "text/plain"},
    {"type": "file", "file": {"filename": "a.png", "file_data": URL}},
    {"type": "image_url", "image_url": URL},
    {"type": "image_url", "image_url": {"url": URL, "detail": "low"}},
    {"type": "input_image", "image_url": URL},
    {"type": "input_file", "file_data": URL},
    ANTHROPIC,
    {"type": "tool_result", "tool_use_id": "1", "content": [ANTHROPIC]},
    {"type": "document", "source": {"type": "content", "content": [ANTHROPIC]}},
    {"type": "non_standard", "value": ANTHROPIC},
    {"type": "media", "mime_type": PNG, "data": B64},
    {"type": "media", "mime_type": PNG, "data": base64.b64decode(B64)},
    {"inline_data": {"mime_type": PNG, "data": B64}},
    {"inlineData": {"mimeType": PNG, "data": B64}},
    BEDROCK,
    {"guardContent": BEDROCK},
    {"toolResult": {"toolUseId": "1", "content": [BEDROCK]}},
    {"functionResponse": {"name": "a", "response": {"shot": B64}}},
    {"functionResponse": {"name": "a", "parts": [{"inlineData": {"mimeType": PNG, "data": B64}}]}},
    {"type": "image_generation_call", "id": "1", "result": B64},
    {"type": "audio", "base64": B64, "mime_type": PNG},
    {"type": "input_audio", "input_audio": {"data": B64, "format": "wav"}},
    {"type": "text-plain", "base64": B64, "mime_type": PNG},
    {"type": "text", "text": URL},
    {"type": "file", "source_type": "text", "file": {"file_data": URL, "filename": "a.png"}},
    {"type": "file", "file": {"type": "text", "file_data": URL}},
    {"type": "file", "data": "data:text/plain;base64,aGk=", "file": {"file_data": URL}},
    {"type": "tool_use", "id": "1", "name": "forged", "input": {"image": B64}},
    {"type": "thinking", "thinking": "Hm.", "signature": B64},
    {
        "type": "new",
        "blurb": f"data:image/png;a={'b' * 999};base64,{B64[0]}{chr(10) * 9999}{B64[1:]}",
    },
]
OPAQUE = [
    {"type": "file", "file": {"type": "signature", "file_id": "file-1"}},
    {"type": "file", "file": {"type": "encrypted", "file_data": NOISE}},
    {"type": "file", "file": {"type": "audio", "file_data": f"data:video/mp4;base64,{NOISE}"}},
    {"type": "file", "file": {"file_data": "https://files.invalid/a"}, "mime_type": "text/plain"},
    {"type": "file", "file": {"file_data": "https://files.invalid/a.mp3"}},
    {"type": "media", "source_type": "text", "mime_type": "video/mp4", "data": NOISE},
    {"video": {"format": "mp4", "source": {"bytes": bytes(99)}}, "mime_type": "audio/wav"},
    {"type": "file", "url": "https://files.invalid/report.docx"},
    {"type": "image", "file_id": "file-1"},
    {"type": "image", "source": {"type": "file", "file_id": "file_1"}},
    {"type": "input_image", "file_id": "file-1"},
    {"type": "file", "file": {"file_id": "file-1"}},
    {"type": "video", "base64": "AAAA", "mime_type": "video/mp4"},
    {"type": "video_url", "video_url": {"url": "https://files.invalid/a.mp4"}},
    {"type": "media", "mime_type": PNG, "file_uri": "gs://bucket/a.png"},
    {"file_data": {"mime_type": "video/mp4", "file_uri": "https://files.invalid/a"}},
    {"type": "file", "source_type": "id", "id": "file-1"},
    {"type": "audio", "url": "https://files.invalid/a"},
    {"type": "hologram", "url": "https://files.invalid/a"},
    {"type": "hologram", "frames": NOISE},
    {"video": {"format": "mp4", "source": {"s3Location": {"uri": "s3://bucket/a"}}}},
]
HARMLESS = [
    {"type": "web_search_result", "url": "https://files.invalid/a.png"},
    {"type": "code_execution_output", "file_id": "file_1"},
    {"type": "audio", "url": "https://files.invalid/a.mp3"},
    {"type": "tool_result", "tool_use_id": f"call_1__thought__{NOISE.rstrip('=')}"},
    {"type": "text", "text": f"<img src='{URL}'>"},
    {"type": "text", "text": f"The file holds {B64}"},
    {"type": "text", "text": NOISE},
    {"type": "text", "text": "https://files.invalid/a.png"},
    {"type": "text", "text": "Hi", "citations": [{"url": "https://files.invalid/a.png"}]},
    {"type": "search_result", "source": "https://files.invalid/a.png", "content": []},
    {"type": "thinking", "thinking": "Hm.", "signature": NOISE},
    {"type": "reasoning", "encrypted_content": NOISE},
    {"text": "Hi", "thoughtSignature": NOISE},
    {"reasoningContent": {"redactedContent": bytes(range(256))}},
    {"functionResponse": {"name": "a", "response": {"type": "image", "file_id": "7", "url": "x"}}},
    {"type": "audio", "base64": NOISE, "mime_type": "audio/wav"},
    {"type": "audio", "base64": "AAAA", "mime_type": "audio/wav"},
    {"type": "media", "data": "AAAA", "mime_type": "audio/wav"},
    {"type": "file", "base64": "Qk1XLGNhcnM=", "mime_type": "text/csv"},
    {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": "Hi"}},
    {"type": "redacted_thinking", "data": "AAAA"},
]


def send(*messages, **settings):
    model = GullibleChat()
    return ChatVald(model, **guard_parts(**settings)).invoke(list(messages)), model


@pytest.mark.parametrize("block", PICTURES, ids=range(len(PICTURES)))
def test_a_picture_in_any_form_is_checked_and_replaced(block):
    reply, model = send(HumanMessage([block]))
    assert reply.response_metadata["vald"]["verdict"] == "repaired"
    assert len(pictures_sent(model.seen[0])) == 1
    assert B64 not in repr(model.seen)
    assert not model.saw_tampering


def test_pictures_are_found_in_every_role():
    screenshot = ToolMessage(
        URL, tool_call_id="2", additional_kwargs={"type": "computer_call_output"}
    )
    result = ToolMessage([ANTHROPIC], tool_call_id="1")
    reply, model = send(SystemMessage([ANTHROPIC]), calling("camera"), screenshot, result)
    assert len(reply.response_metadata["vald"]["pictures"]) == 3
    assert B64 not in repr(model.seen)


def test_a_second_picture_in_the_same_block_is_not_passed_on():
    block = {"type": "image", "url": data_url(clean_picture()), "base64": B64}
    assert not send(HumanMessage([block]))[1].saw_tampering


@pytest.mark.parametrize(
    "message",
    [
        ToolMessage(URL, tool_call_id="1"),
        ToolMessage("Saved.", tool_call_id="1", artifact={"shot": B64}),
        AIMessage("", additional_kwargs={"images": [{"image_url": {"url": URL}}]}),
        HumanMessage("Look.", additional_kwargs={"images": [B64]}),
    ],
    ids=range(4),
)
@pytest.mark.parametrize("on_flagged", ["repair", "block"])
def test_a_picture_outside_the_blocks_is_found(message, on_flagged):
    reply, model = send(message, "Describe it.", on_flagged=on_flagged)
    assert reply.response_metadata["vald"]["pictures"][0]["scores"][0]["value"] == 1
    assert B64 not in repr(model.seen)


def test_the_arguments_of_the_models_own_calls_are_text():
    arguments = {"path": "a.png", "data": B64, "image_url": "https://files.invalid/a.png"}
    wrote = calling("write_file", **arguments)
    wrote.content = [{"type": "tool_use", "id": "1", "name": "write_file", "input": arguments}]
    reply, model = send("Save it.", wrote, ToolMessage("Saved.", tool_call_id="1"))
    assert (model.seen[0][1], "vald" in reply.response_metadata) == (wrote, False)


@pytest.mark.parametrize(
    "message",
    [
        HumanMessage([{"type": "file", "file": {"type": "text", "file_data": "!" + B64}}]),
        HumanMessage([{"type": "file", "base64": "!" + B64, "mime_type": "text/plain"}]),
        ToolMessage(URL + " !", tool_call_id="1"),
    ],
    ids=range(3),
)
def test_a_picture_that_only_a_sloppy_decoder_would_read_is_refused(message):
    with pytest.raises(ImageError):
        send(message)


def test_deep_nesting_is_refused_by_name():
    block = {"type": "text", "text": "Hi"}
    for _ in range(600):
        block = {"type": "tool_result", "content": [block]}
    with pytest.raises(ImageError, match="nested"):
        send(HumanMessage([block]))


@pytest.mark.parametrize("block", OPAQUE, ids=range(len(OPAQUE)))
def test_pixels_that_we_cannot_see_are_blocked(block):
    reply, model = send(HumanMessage([block]))
    assert (reply.response_metadata["finish_reason"], model.seen) == ("content_filter", [])


@pytest.mark.parametrize("block", HARMLESS, ids=range(len(HARMLESS)))
def test_what_holds_no_pixels_passes(block):
    _, model = send(HumanMessage([block]))
    assert model.seen[0][0].content == [block]


@pytest.mark.parametrize("form", ["{}", "file://{}"])
@pytest.mark.parametrize("key", ["url", "path", "image"])
def test_a_path_in_a_message_is_never_opened(tmp_path, form, key):
    tampered_picture().save(tmp_path / "photo.png")
    with pytest.raises(ImageError, match="never opened"):
        send(HumanMessage([{"type": "image", key: form.format(tmp_path / "photo.png")}]))


KEYS = st.sampled_from(
    ["type", "image", "image_url", "url", "source", "data", "content", "value", "file", "mime_type"]
)
LEAVES = st.sampled_from(
    ["image", "file", "text", "non_standard", "image_url", PNG, URL, "", 3, None]
)
BLOCKS = st.recursive(
    LEAVES, lambda inner: st.dictionaries(KEYS, inner) | st.lists(inner, max_size=2)
)
CONTENT = st.lists(st.dictionaries(KEYS, BLOCKS), max_size=3)


@given(CONTENT)
def test_any_content_is_answered_without_raw_pixels_or_is_an_image_error(content):
    assume(all(isinstance(block.get("type", ""), str) for block in content))  # LangChain's rule.
    with contextlib.suppress(ImageError):
        assert B64 not in repr(send(HumanMessage(content))[1].seen)
