"""What a request's JSON Schemas say about a field, in whichever provider's form they come."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple


class Declared(NamedTuple):
    description: str = ""
    is_enum: bool = False


def declarations(schemas: Any, tool: str) -> dict[str, Declared]:
    """By key. `tool` is empty for a JSON document. A key that has two meanings is left out."""
    scope = [each for each in _objects(schemas) if each.get("name") == tool] if tool else schemas
    found = defaultdict(set)
    for fields in (each.get("properties") for each in _objects(scope)):
        for key, field in fields.items() if isinstance(fields, Mapping) else ():
            found[key].add(_read(field))
    return {key: meanings.pop() for key, meanings in found.items() if len(meanings) == 1}


def _read(field: Any) -> Declared:
    description = field.get("description") if isinstance(field, Mapping) else None
    # An optional enum, or a list of them, lies one schema further in.
    is_enum = any(isinstance(each.get("enum"), list) for each in _objects(field))
    return Declared(description if isinstance(description, str) else "", is_enum)


def _objects(document: Any) -> Iterator[Mapping[str, Any]]:
    pending = [document]
    while pending:
        value = pending.pop()
        if isinstance(value, Mapping):
            yield value
            pending += value.values()
        elif isinstance(value, list | tuple):
            pending += value
