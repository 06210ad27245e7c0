"""JSON that is read as strictly as any upstream would, and written back with nothing changed."""

import json
from typing import Any, Self

from starlette.exceptions import HTTPException

DEEPEST = 90
_HOLDERS = (dict, list)


class Number(float):
    """Remembers its digits, which a float would round."""

    digits: str

    @classmethod
    def written(cls, digits: str) -> Self:
        number = cls(digits)
        number.digits = digits
        return number


def parse(content: bytes, *, exact: bool = False) -> Any:
    """Raises ValueError if it is not JSON. `exact` is for a document that will be written back."""
    too_deep = HTTPException(400, f"The request is nested more than {DEEPEST} levels deep.")
    number = Number.written if exact else None
    try:
        document = json.loads(content, object_pairs_hook=_without_twins, parse_float=number)
    except RecursionError:
        raise too_deep from None
    level: list[Any] = [[document]]
    for _ in range(DEEPEST + 1):
        level = [
            value
            for holder in level
            for value in (holder.values() if isinstance(holder, dict) else holder)
            if isinstance(value, _HOLDERS)
        ]
        if not level:
            return document
    raise too_deep


def write(document: Any) -> bytes:
    return _text(document).encode()


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{json.dumps(k)}:{_text(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_text, value)) + "]"
    return value.digits if isinstance(value, Number) else json.dumps(value)


def _without_twins(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Parsers differ on which twin wins, so the upstream could read one that we never saw."""
    if len(fields := dict(pairs)) < len(pairs):
        raise HTTPException(400, "An object in the request has the same key twice.")
    return fields
