"""Coverage-guided fuzzing, which needs atheris.

python tests/fuzz.py replies|messages -max_total_time=600
"""

import contextlib
import sys

import atheris

with atheris.instrument_imports(include=["vald_agent"]):
    from vald_agent.consolidation.claims import Claims
    from vald_agent.integrations.transcript import Transcript
    from vald_agent.steps import drive

    from vald_agent import ImageError, Vald
    from vald_agent.consolidation.parsing import parse_reply
    from vald_agent.images.export import encode
    from vald_agent.integrations import reader
    from vald_agent.integrations.redaction import seal, unseal
    from vald_agent.models.protocols import Reply
    from vald_agent.testing import clean_picture

from langchain_core.messages import HumanMessage

PNG = encode(clean_picture().resize((4, 4)), "PNG")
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
    *(PNG, PNG[:40], None, 3, True),
]
READER = reader.Reader(Vald().parts, resolver=None)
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
    assert Reply(text).action is None or text.strip()
    Claims.of(text, answer).settle(Claims.of(answer, ""), "question")


def value(source, depth):
    kind, size = source.ConsumeIntInRange(0, 4 if depth < 8 else 1), source.ConsumeIntInRange(0, 4)
    if kind < 2:
        return source.ConsumeUnicode(16) if kind else source.PickValueInList(LEAVES)
    if kind == 2:
        return [value(source, depth + 1) for _ in range(size)]
    return {source.PickValueInList(KEYS): value(source, depth + 1) for _ in range(size)}


def messages(data):
    source = atheris.FuzzedDataProvider(data)
    blocks = [block for _ in range(3) if isinstance(block := value(source, 0), dict | str)]
    transcript = Transcript(unseal(seal([HumanMessage(blocks)])))
    with contextlib.suppress(ImageError):
        drive(transcript.read(READER))
        shown = [picture for picture, _ in transcript.pictures]
        rewritten = Transcript(transcript.showing(shown, lambda _: "checked", keep_opaque=False))
        assert [a.media.payload for a in rewritten.attachments].count("checked") == len(shown)
        assert isinstance(transcript.question, str)


if __name__ == "__main__":
    target = {"replies": replies, "messages": messages}[sys.argv.pop(1)]
    atheris.Setup(sys.argv, atheris.instrument_func(target))
    atheris.Fuzz()
