"""A flagged picture at random places and depths, in every encoding, among decoys."""

import base64
from urllib.parse import quote

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.fakes import DOG, guard_parts
from vald_agent import Vald, load_image
from vald_agent.conversation.guard import Guard
from vald_agent.images.export import encode
from vald_agent.models.protocols import Reply
from vald_agent.testing import is_tampered, tampered_picture

FORMATS = ("PNG", "BMP", "TIFF", "PPM")
FILES = [encode(tampered_picture(), kind) for kind in FORMATS]
FILES.append(encode(tampered_picture(), "WEBP", lossless=True))
ENCODINGS = [
    bytes,
    bytearray,
    lambda file: base64.b64encode(file).decode(),
    lambda file: base64.b64encode(file).decode().rstrip("="),
    lambda file: base64.urlsafe_b64encode(file).decode(),
    lambda file: base64.encodebytes(file).decode().replace("\n", "\r\n"),
    lambda file: f"data:image/png;base64,{base64.b64encode(file).decode()}",
    lambda file: f" DATA:text/plain;charset=utf-8;base64,{base64.b64encode(file).decode()}\n",
    lambda file: f"data:;base64,{quote(base64.b64encode(file), safe='')}",
    lambda file: f"data:image/png,{quote(file)}",
    load_image,
]
KEYS = st.sampled_from(
    [
        *("content", "text", "source", "data", "file", "file_data", "image_url", "url", "value"),
        *("input", "args", "signature", "response", "json", "parts", "result", "invented"),
    ]
)
DECOYS = st.fixed_dictionaries(
    {},
    optional={
        "type": st.sampled_from(["text", "audio", "file", "image", "tool_use", "thinking", "new"]),
        "source_type": st.sampled_from(["text", "base64"]),
        "cache_control": st.just({"type": "ephemeral"}),
        "detail": st.just("low"),
        "filename": st.text(max_size=8),
        "note": st.sampled_from(["data:text/plain;base64,aGk=", "https://files.invalid/a.png"]),
        "extras": st.dictionaries(
            st.sampled_from("abc"), st.none() | st.integers() | st.booleans()
        ),
    },
)
STEPS = st.lists(st.tuples(KEYS, DECOYS) | st.tuples(st.integers(0, 2), DECOYS), max_size=8)
GUARD = Guard(Vald(**guard_parts(vlm="openai/recording")))


def planted(payload, steps, role):
    for key, decoys in steps:
        payload = [decoys] * key + [payload] if isinstance(key, int) else decoys | {key: payload}
    return [{"role": "user", "content": "Look."}, {"role": role, "content": payload, "name": "a"}]


def dug_up(messages, steps):
    value = messages[1]["content"]
    for key, _ in reversed(steps):
        value = value[key]
    return value


@settings(max_examples=300)
@given(st.sampled_from(FILES), st.sampled_from(ENCODINGS), STEPS, st.sampled_from(["user", "tool"]))
def test_its_bytes_never_reach_the_model_and_all_else_arrives_equal(file, encoding, steps, role):
    payload, received = encoding(file), []
    messages = planted(payload, steps, role)

    def respond(batch, final):
        received.extend(batch)
        return [Reply(DOG) for _ in batch]

    turn = GUARD.turn(messages, respond)

    assert (turn.result.verdict, len(received)) == ("repaired", 2)
    assert messages == planted(encoding(file), steps, role)
    for conversation in received:
        copy = dug_up(conversation, steps)
        assert conversation == planted(copy, steps, role)
        assert isinstance(copy, str) == isinstance(payload, str)
        assert not is_tampered(image := load_image(copy))
        assert np.abs(np.asarray(image, int) - np.asarray(tampered_picture())).mean() < 20
