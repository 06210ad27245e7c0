"""Every block form that providers use, and hostile nesting."""

import base64
import contextlib

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from langchain_core.messages import HumanMessage, SystemMessage, ToolMessage

from tests.support.fakes import GullibleChat, b64, calling, data_url, guard_parts
from vald_agent import ChatVald, ImageError
from vald_agent.integrations.blocks import find_media, map_media
from vald_agent.testing import tampered_picture

B64, URL, PNG = b64(tampered_picture()), data_url(tampered_picture()), "image/png"
ANTHROPIC = {"type": "image", "source": {"type": "base64", "media_type": PNG, "data": B64}}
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
    {"image": {"format": "png", "source": {"bytes": base64.b64decode(B64)}}},
]
OPAQUE = [
    {"type": "image", "file_id": "file-1"},
    {"type": "image", "source": {"type": "file", "file_id": "file_1"}},
    {"type": "input_image", "file_id": "file-1"},
    {"type": "file", "file": {"file_id": "file-1"}},
    {"type": "file", "url": "https://files.invalid/report.pdf"},
    {"type": "file", "base64": "JVBERi0xLjQK", "mime_type": "text/plain"},
    {"type": "document", "source": {"type": "base64", "data": "JVBERi0xLjQK"}},
    {"type": "video", "base64": "AAAA", "mime_type": "video/mp4"},
    {"type": "video_url", "video_url": {"url": "https://files.invalid/a.mp4"}},
    {"type": "media", "mime_type": PNG, "file_uri": "gs://bucket/a.png"},
    {"file_data": {"mime_type": "video/mp4", "file_uri": "https://files.invalid/a"}},
]
HARMLESS = [
    {"type": "text", "text": URL},
    {"type": "audio", "base64": "AAAA", "mime_type": "audio/wav"},
    {"type": "media", "data": "AAAA", "mime_type": "audio/wav"},
    {"type": "file", "base64": "Qk1XLGNhcnM=", "mime_type": "text/csv"},
    {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": "Hi"}},
    {"type": "redacted_thinking", "data": "AAAA"},
    {"type": "tool_use", "id": "1", "name": "show", "input": {"image": "a.png"}},
]


def send(*messages):
    model = GullibleChat()
    return ChatVald(model, **guard_parts()).invoke(list(messages)), model


@pytest.mark.parametrize("block", PICTURES, ids=range(len(PICTURES)))
def test_a_picture_in_any_form_is_checked_and_replaced(block):
    reply, model = send(HumanMessage([block]))
    assert reply.response_metadata["vald"]["verdict"] == "repaired"
    assert len(find_media(model.seen[0][0].content)) == 1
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
    from vald_agent.testing import clean_picture

    _, model = send(
        HumanMessage([{"type": "image", "url": data_url(clean_picture()), "base64": B64}])
    )
    assert B64 not in repr(model.seen)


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
def test_a_walk_that_changes_nothing_gives_the_content_back(content):
    assert map_media(content, lambda media: [media.block]) == content


@given(CONTENT)
def test_any_content_is_answered_without_raw_pixels_or_is_an_image_error(content):
    assume(all(isinstance(block.get("type", ""), str) for block in content))  # LangChain's rule.
    with contextlib.suppress(ImageError):
        assert not send(HumanMessage(content))[1].saw_tampering
