"""Which numbers are places in a picture, and so may differ a little between views."""

import re
from collections.abc import Mapping
from typing import Any

_AXIS = re.compile(r"(?:^|_)(?:[xy](?:min|max)?|c[xy]|left|top|right|bottom)(?:_|$)")
_EXTENT = re.compile(r"(?:^|_)(?:w|h|width|height)$")
_PLACE = re.compile(
    r"(?:^|_)(?:coord(?:inate)?|point|pos(?:ition)?|b?box(?:es)?|location|xy|center|path)s?(?:_|$)"
)
# Some models give places on a grid of this size, whatever the picture's.
_GRID = 1000
# A place with no larger number is a cell of a board or a table, where one step is another cell.
_LARGEST_CELL = 20
_WARP_PIXELS, _WARP_SHARE = 2, 0.004
_MODEL_JITTER_PIXELS = 4


def snake_case(key: str) -> str:
    return "_".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", key)).lower()


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def place_in(key: str, value: Any, side: int) -> dict[Any, float]:
    """The coordinates directly inside an object or a list, in pixels, by their key or index."""
    if isinstance(value, Mapping):
        names = {each: snake_case(each) for each in value if is_number(value[each])}
        axes = [each for each, name in names.items() if _AXIS.search(name)]
        extents = [each for each, name in names.items() if _EXTENT.search(name)]
        found = {each: value[each] for each in axes + extents} if len(axes) > 1 else {}
    elif isinstance(value, list) and len(value) in (2, 4) and _PLACE.search(snake_case(key)):
        found = dict(enumerate(value)) if all(map(is_number, value)) else {}
    else:
        return {}
    numbers = found.values()
    if not all(0 <= number <= max(side, _GRID) for number in numbers):
        return {}
    if all(number <= 1 for number in numbers) and any(number % 1 for number in numbers):
        return {each: number * side for each, number in found.items()}
    # Finer fractions than the middle of a box are measurements, such as a latitude.
    in_pixels = all(number % 0.5 == 0 for number in numbers)
    return found if in_pixels and max(numbers, default=0) > _LARGEST_CELL else {}


def tolerance(side: int) -> float:
    """Two views may each have moved a place as far as the restorer does, in opposite ways."""
    return 2 * max(_WARP_PIXELS, _WARP_SHARE * side) + _MODEL_JITTER_PIXELS
