"""Reading a consolidator's reply, which keeps to the format only loosely."""

import json
import re
from typing import NamedTuple

_ANSWER_LABELS = ("answer", "caption", "description")
_LABEL = re.compile(
    r"(?:^|(?<=[.!?\"]) )[ \t>#*_\d.)-]{0,12}(?:final |consolidated )?"
    r"(answer|caption|description|explanation|reasoning)[*_ ]{0,4}(?::[*_]{0,4}|$)",
    re.IGNORECASE | re.MULTILINE,
)
_LEAD_IN = re.compile(r"^the (\w+ )?(answer|caption|description) is:\s*", re.IGNORECASE)


class Consolidated(NamedTuple):
    answer: str
    """Empty if the reply holds no whole answer."""
    explanation: str | None


def parse_reply(text: str, *, cut_off: bool = False) -> Consolidated:
    text = text.rpartition("</think>")[2].partition("<think>")[0]
    text = re.sub(r"^```\w*|```$", "", text.strip()).strip()
    sections = _json_sections(text) or _labelled_sections(text)
    answers = [(at, body) for at, (label, body) in enumerate(sections) if label in _ANSWER_LABELS]
    explanations = [body for label, body in sections if label in ("explanation", "reasoning")]
    at, body = answers[0] if answers else (0, sections[0][1])
    answer, _, rest = body.strip().partition("\n\n")
    if explanations:
        answer, rest = body, ""
    if cut_off and at == len(sections) - 1 and not rest:
        answer = ""
    return Consolidated(_unquote(answer.strip()), (explanations or [rest])[0].strip() or None)


def _json_sections(text: str) -> list[tuple[str, str]]:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        return []
    if not isinstance(document, dict):
        return []
    fields = [("", ""), *document.items()]
    return [
        (re.split("[ _]", key.lower())[-1], str(value))
        for key, value in fields
        if value is not None
    ]


def _labelled_sections(text: str) -> list[tuple[str, str]]:
    opening, *rest = _LABEL.split(text)
    return [("", opening), *zip(map(str.lower, rest[::2]), rest[1::2], strict=True)]


def _unquote(text: str) -> str:
    text = _LEAD_IN.sub("", text)
    # Responses reach the LLM as JSON strings, and it copies their escapes.
    quoted = re.fullmatch(r'["“]((?:\\"|[^"“”])*)["”]|\*\*([^*]*)\*\*', text)
    return ((quoted[1] or quoted[2] or "").strip() if quoted else text).replace('\\"', '"')
