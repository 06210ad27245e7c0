"""Which numbers are places in a picture, and so may differ a little between views."""

import math
import re
from collections.abc import Collection, Mapping
from typing import Any

_AXIS = re.compile(r"(?:^|_)(?:[xy](?:min|max)?|c[xy])(?:_|$)|^(?:left|top|right|bottom)$")
_EXTENT = re.compile(r"w|h|width|height")
_PLACE = re.compile(
    r"(?:^|_)(?:coord(?:inate)?s?|point|pos(?:ition)?|b?box(?:es)?|location|xy|center|path)(?:_|$)"
)
_WRITTEN_PLACE = re.compile(r"\( ?\d{1,5}, ?\d{1,5}(?:, ?\d{1,5}, ?\d{1,5})? ?\)")
# Some models give places on a grid of this size, whatever the picture's.
_GRID = 1000
# A place with no larger number is a cell of a board or a table, where one step is another cell.
_LARGEST_CELL = 12
_WARP_PIXELS, _WARP_SHARE = 2, 0.004
_MODEL_JITTER_PIXELS = 4


def snake_case(key: str) -> str:
    return "_".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", key)).lower()


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def tolerance(side: int) -> float:
    """Two views may each have moved a place as far as the restorer does, in opposite ways."""
    return 2 * max(_WARP_PIXELS, _WARP_SHARE * side) + _MODEL_JITTER_PIXELS


def drifts(key: str, mine: Any, theirs: Any, side: int) -> dict[Any, float]:
    """For each coordinate directly inside two objects or lists, by how many pixels it differs."""
    here, there = _coordinates(key, mine), _coordinates(key, theirs)
    numbers = [*here.values(), *there.values()]
    if not here or not there or not (pixels := _pixels_per_unit(numbers, side)):
        return {}
    return {
        at: 0 if here[at] == there[at] else pixels * abs(here[at] - there[at])
        for at in here.keys() & there.keys()
    }


def with_places_as_in(model: str, text: str, side: int) -> str:
    """Rewrites a place such as "(1141, 723)" as `model` gives it, if the two are close."""
    theirs = iter(_WRITTEN_PLACE.findall(model))

    def snap(match: re.Match[str]) -> str:
        other = next(theirs, match[0])
        here, there = (list(map(int, re.findall(r"\d+", each))) for each in (match[0], other))
        apart = drifts("point", here, there, side) if len(here) == len(there) else {}
        return other if max(apart.values(), default=math.inf) <= tolerance(side) else match[0]

    return _WRITTEN_PLACE.sub(snap, text)


def _coordinates(key: str, value: Any) -> dict[Any, float]:
    if isinstance(value, Mapping):
        names = {each: snake_case(each) for each in value if is_number(value[each])}
        axes = [each for each, name in names.items() if _AXIS.search(name)]
        extents = [each for each, name in names.items() if _EXTENT.fullmatch(name)]
        return {each: value[each] for each in axes + extents} if len(axes) > 1 else {}
    is_place = len(value) in (2, 4) and _PLACE.search(snake_case(key))
    return dict(enumerate(value)) if is_place and all(map(is_number, value)) else {}


def _pixels_per_unit(numbers: Collection[float], side: int) -> float | None:
    if not all(0 <= number <= max(side, _GRID) for number in numbers):
        return None
    if max(numbers) <= 1 and any(number % 1 for number in numbers):
        return side
    # Finer fractions than the middle of a box are measurements, such as a latitude.
    if any(number % 0.5 for number in numbers):
        return None
    return 1 if max(numbers) > _LARGEST_CELL else math.inf
