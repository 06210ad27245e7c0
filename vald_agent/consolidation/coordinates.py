"""Which numbers are places in a picture, and so may differ a little between views."""

import math
import re
from collections.abc import Collection, Mapping
from typing import Any

from vald_agent.consolidation.roles import Field, Roles, spelled_out

# Geometry's own notation, so that the usual click or box loads no model.
_AXIS = re.compile(r"\b(?:[xy](?:min|max|\d)?|c[xy])\b|^(?:left|top|right|bottom)$")
_EXTENT = re.compile(r"w|h|width|height")
_SHAPE = re.compile(r"(?:coord(?:inate)?s?|point|b?box|bounding box)(?: 2d)?")
# In accounts, (190,60) and (1,140) are amounts.
_WRITTEN_PLACE = re.compile(
    r"""(?! (?<![a-z'"=>]) \( (?:\d+,\d\d? | \d{1,3},\d{3}) \) )
    \(\ ?\d{1,5},\ ?\d{1,5} (?:,\ ?\d{1,5},\ ?\d{1,5})? \ ?\)""",
    re.VERBOSE,
)
_POINT_OR_BOX = (2, 4)
# Some models give places on a grid of this size, whatever the picture's.
_GRID = 1000
# A place with no larger number is a cell of a board or a table, where one step is another cell.
_LARGEST_CELL = 12
_WARP_PIXELS, _WARP_SHARE = 2, 0.004
_MODEL_JITTER_PIXELS = 4

Pairs = Mapping[Any, tuple[float, float]]
"""Under each key or index, the number in one reply and in the other."""


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def tolerance(side: int) -> float:
    """Two views may each have moved a place as far as the restorer does, in opposite ways."""
    return 2 * max(_WARP_PIXELS, _WARP_SHARE * side) + _MODEL_JITTER_PIXELS


def drifts(field: Field, mine: Any, theirs: Any, side: int, roles: Roles) -> dict[Any, float]:
    """For each coordinate directly inside two objects or lists, by how many pixels it differs."""
    keys = sorted(mine.keys() & theirs.keys()) if isinstance(mine, Mapping) else range(len(mine))
    numbers = {at: (mine[at], theirs[at]) for at in keys if is_number(mine[at])}
    numbers = {at: pair for at, pair in numbers.items() if is_number(pair[1])}
    if all(here == there for here, there in numbers.values()):
        return {}
    if isinstance(mine, Mapping):
        return _drifts({at: numbers[at] for at in _axes(field, numbers, side, roles)}, side)
    found = _drifts(numbers, side) if len(numbers) == len(mine) in _POINT_OR_BOX else {}
    is_place = found and (_SHAPE.fullmatch(spelled_out(field.key)) or roles.is_place(field))
    return found if is_place else {}


def with_places_as_in(model: str, text: str, side: int) -> str:
    """Rewrites a place such as "(1141, 723)" as `model` gives it, if the two are close."""
    theirs = iter(_WRITTEN_PLACE.findall(model))

    def snap(match: re.Match[str]) -> str:
        other = next(theirs, match[0])
        here, there = (list(map(int, re.findall(r"\d+", each))) for each in (match[0], other))
        pairs = zip(here, there, strict=True) if len(here) == len(there) else ()
        apart = _drifts(dict(enumerate(pairs)), side)
        return other if max(apart.values(), default=math.inf) <= tolerance(side) else match[0]

    return _WRITTEN_PLACE.sub(snap, text)


def _axes(field: Field, numbers: Pairs, side: int, roles: Roles) -> list[str]:
    """Which of an object's numbers are coordinates. A lone one never is."""
    inner = {key: Field(field.tool, key) for key in numbers}
    axes = [key for key in numbers if _AXIS.search(spelled_out(key))]
    if len(axes) > 1:
        axes += [key for key in numbers if _EXTENT.fullmatch(spelled_out(key))]
        axes = [key for key in axes if not roles.is_described_as_amount(inner[key])]
    elif described := [key for key in numbers if roles.declared(inner[key]).description]:
        axes = [key for key in described if roles.is_place(inner[key])]
    elif len(numbers) in _POINT_OR_BOX and _drifts(numbers, side):
        axes = list(numbers) if roles.is_place(field, list(numbers)) else []
    return axes if len(axes) > 1 else []


def _drifts(numbers: Pairs, side: int) -> dict[Any, float]:
    """Empty unless all of them could be places in the picture."""
    values = [value for pair in numbers.values() for value in pair]
    if not values or not (pixels := _pixels_per_unit(values, side)):
        return {}
    return {at: 0 if a == b else pixels * abs(a - b) for at, (a, b) in numbers.items()}


def _pixels_per_unit(numbers: Collection[float], side: int) -> float | None:
    if not all(0 <= number <= max(side, _GRID) for number in numbers):
        return None
    if max(numbers) <= 1 and any(number % 1 for number in numbers):
        return side
    # Finer fractions than the middle of a box are measurements, such as a latitude.
    if any(number % 0.5 for number in numbers):
        return None
    return 1 if max(numbers) > _LARGEST_CELL else math.inf
