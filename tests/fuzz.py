"""Coverage-guided fuzzing, which needs atheris.

python tests/fuzz.py replies|messages -max_total_time=600
"""

import base64
import contextlib
import sys

import atheris

with atheris.instrument_imports(include=["vald_agent"]):
    from vald_agent import ImageError, Vald
    from vald_agent.consolidation.figures import figures_in
    from vald_agent.consolidation.parsing import parse_reply
    from vald_agent.consolidation.words import statements
    from vald_agent.conversation import reader
    from vald_agent.conversation.find import find_attachments
    from vald_agent.conversation.guard import Guard
    from vald_agent.images.export import encode
    from vald_agent.models.protocols import Reply
    from vald_agent.testing import FakeDetector, tampered_picture

PNG = encode(tampered_picture(), "PNG")
PACKED = base64.b64encode(PNG).decode()
REPLY_PIECES = [
    *'{}[]":,\n',
    "Answer:",
    "Explanation:",
    '"answer"',
    "```",
    "**",
    "<think>",
    "</think>",
]
KEYS = [
    "type",
    "image",
    "image_url",
    "url",
    "source",
    "data",
    "base64",
    "content",
    "value",
    "file",
    "file_data",
    "file_id",
    "mime_type",
    "inline_data",
    "source_type",
    "output",
    "detail",
    "cache_control",
    "path",
]
LEAVES = [
    *("image", "file", "text", "non_standard", "image_url", "media", "video", "document"),
    *("content", "input_image"),
    *(
        "image/png",
        "text/plain",
        "data:,",
        "gs://a",
        "http://[",
        "http://a.invalid/a.png",
        "JVBERi0x",
    ),
    *(PNG, PNG[:40], PACKED, f"data:image/png;base64,{PACKED}", None, 3, True),
]
SETTINGS = {"vlm": "openai/none", "view_style": "paper", "preset": "detect", "view_kinds": ["crop"]}
GUARD = Guard(Vald(detector=FakeDetector(), **SETTINGS))
reader.fetch = lambda *arguments: PNG  # No invented address is contacted.


def replies(data):
    source, text = atheris.FuzzedDataProvider(data), ""
    while source.remaining_bytes():
        text += (
            source.PickValueInList(REPLY_PIECES)
            if source.ConsumeBool()
            else source.ConsumeUnicode(6)
        )
    answer, _ = parse_reply(text, cut_off=len(data) % 2 == 0)
    assert answer == answer.strip()
    assert Reply(text).structured is None or text.strip()
    assert all(statement.strip() for statement in statements(text))
    assert all(figure.readings for figure in figures_in(text))


def value(source, depth):
    kind, size = source.ConsumeIntInRange(0, 4 if depth < 8 else 1), source.ConsumeIntInRange(0, 4)
    if kind < 2:
        return source.ConsumeUnicode(16) if kind else source.PickValueInList(LEAVES)
    if kind == 2:
        return [value(source, depth + 1) for _ in range(size)]
    return {source.PickValueInList(KEYS): value(source, depth + 1) for _ in range(size)}


def messages(data):
    source = atheris.FuzzedDataProvider(data)
    conversation = [{"role": "user", "content": value(source, 0)}]

    def respond(batch, final):
        for sent in batch:
            payloads = [found.place.value for found in find_attachments(sent)]
            assert not any(each == PNG or PACKED in str(each) for each in payloads)
            assert PACKED not in repr(sent)
        return [Reply("A dog.") for _ in batch]

    with contextlib.suppress(ImageError):
        GUARD.turn(conversation, respond)


if __name__ == "__main__":
    target = {"replies": replies, "messages": messages}[sys.argv.pop(1)]
    atheris.Setup(sys.argv, atheris.instrument_func(target))
    atheris.Fuzz()
