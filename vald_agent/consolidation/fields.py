"""Whether two sets of tool calls, or two JSON documents, agree field by field."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from vald_agent.consolidation.coordinates import is_number, place_in, snake_case, tolerance
from vald_agent.consolidation.figures import figures_in, rivals, unmatched
from vald_agent.consolidation.match import Match
from vald_agent.consolidation.meaning import Meaning
from vald_agent.consolidation.prose import compare_prose
from vald_agent.consolidation.words import UNSPACED, plain
from vald_agent.models.protocols import Reply

_NAMES_A_THING = re.compile(r"(?:^|_)(?:ids?|index|idx|ref|element)$")
_FREE_TEXT = re.compile(rf"\S\s+\S|[{UNSPACED}]{{4}}")
_MOST_JUDGED = 16
_MOST_EMBEDDED = 256


class _Difference(NamedTuple):
    key: str
    mine: Any
    theirs: Any
    pixels: float | None = None
    """How far apart they are, if they are coordinates."""


def compare_fields(reply: Reply, other: Reply, side: int, meaning: Meaning) -> Match:
    names = [[call["name"] for call in each.tool_calls] for each in (reply, other)]
    if names[0] != names[1]:
        return Match(agrees=False)
    differences = list(_differences(reply.structured, other.structured, side))
    drifts = [each.pixels for each in differences if each.pixels is not None]
    values = [each for each in differences if each.pixels is None]
    if any(map(_are_other_amounts, values)):
        return Match(agrees=False, amounts_differ=True)
    values = [each for each in values if not _are_one_figure(each)]
    agrees = (
        max(drifts, default=0) <= tolerance(side)
        and all(map(_are_free_text, values))
        and _mean_the_same(values, meaning)
    )
    return Match(agrees, merit=-sum(drifts))


def _differences(first: Any, second: Any, side: int) -> Iterator[_Difference]:
    # A loop, because a model can nest deeper than Python can recurse.
    pending = [("", first, second)]
    while pending:
        key, mine, theirs = pending.pop()
        if isinstance(mine, Mapping) and isinstance(theirs, Mapping):
            inside = [(at, at, mine.get(at), theirs.get(at)) for at in {**mine, **theirs}]
        elif isinstance(mine, list) and isinstance(theirs, list) and len(mine) == len(theirs):
            inside = [(at, key, *pair) for at, pair in enumerate(zip(mine, theirs, strict=True))]
        else:
            if not _are_equal(mine, theirs):
                yield _Difference(key, mine, theirs)
            continue
        here, there = place_in(key, mine, side), place_in(key, theirs, side)
        for at, name, one, two in inside:
            if at in here and at in there:
                yield _Difference(name, one, two, abs(here[at] - there[at]))
            else:
                pending.append((name, one, two))


def _are_equal(mine: Any, theirs: Any) -> bool:
    # To Python, True equals 1.
    return is_number(mine) == is_number(theirs) and mine == theirs


def _are_other_amounts(difference: _Difference) -> bool:
    key, mine, theirs, _ = difference
    if _NAMES_A_THING.search(snake_case(key)):
        return False
    if is_number(mine) and is_number(theirs):
        return True
    if not all(is_number(value) or isinstance(value, str) for value in (mine, theirs)):
        return False
    here, there = figures_in(str(mine)), figures_in(str(theirs))
    return any(each.is_amount for each in rivals(unmatched(here, there), unmatched(there, here)))


def _are_one_figure(difference: _Difference) -> bool:
    """As 190.6 and "190.60" are."""
    key, mine, theirs, _ = difference
    texts = [str(value) for value in (mine, theirs) if is_number(value) or isinstance(value, str)]
    if _NAMES_A_THING.search(snake_case(key)) or len(texts) < 2:
        return False
    if not all(re.fullmatch(r"-?(?:0|[1-9]\d*)(?:\.\d\d?)?", text) for text in texts):
        return False
    return figures_in(texts[0])[0].matches(figures_in(texts[1])[0])


def _are_free_text(difference: _Difference) -> bool:
    """A single word is taken for an enum or an identifier."""
    key, mine, theirs, _ = difference
    if not (isinstance(mine, str) and isinstance(theirs, str)):
        return False
    if _NAMES_A_THING.search(snake_case(key)):
        return False
    here, there = figures_in(mine), figures_in(theirs)
    same_figures = not rivals(unmatched(here, there), unmatched(there, here))
    return same_figures and bool(_FREE_TEXT.search(mine) or _FREE_TEXT.search(theirs))


def _mean_the_same(differences: list[_Difference], meaning: Meaning) -> bool:
    pairs = [(d.mine, d.theirs) for d in differences if plain(d.mine) != plain(d.theirs)]
    if len(pairs) > _MOST_EMBEDDED:
        return False
    if len(pairs) > _MOST_JUDGED:
        closeness = meaning.similarity(*zip(*pairs, strict=True)).diagonal()
        pairs = [pairs[at] for at in closeness.argsort()[:_MOST_JUDGED]]
    matches = (compare_prose(mine, theirs, "", meaning) for mine, theirs in pairs)
    return all(match.agrees and not match.disputed for match in matches)
