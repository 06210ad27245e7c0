"""Whether two sets of tool calls, or two JSON documents, agree field by field."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any

from vald_agent.consolidation import coordinates
from vald_agent.consolidation.coordinates import is_number
from vald_agent.consolidation.figures import Figure, figures_in, rivals, unmatched
from vald_agent.consolidation.match import Match
from vald_agent.consolidation.meaning import Meaning
from vald_agent.consolidation.prose import compare_prose
from vald_agent.consolidation.words import UNSPACED, plain
from vald_agent.models.protocols import Reply

_NAMES_A_THING = re.compile(r"(?:^|_)(?:ids?|index|idx|ref)$")
# A program reads these to the letter, and "rm -r a" is no paraphrase of "rm -r a b".
_READ_BY_A_PROGRAM = re.compile(r"(?:^|_)(?:command|cmd|code|script|sql|selector|xpath|path|url)$")
_FREE_TEXT = re.compile(rf"\S\s+\S|[{UNSPACED}]{{4}}")
_PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9]\d*)(?:\.\d\d?)?")
_MOST_JUDGED, _MOST_EMBEDDED = 16, 256


@dataclass(frozen=True)
class _Difference:
    key: str
    mine: Any
    theirs: Any

    @property
    def is_of_amounts(self) -> bool:
        if self._key_is(_NAMES_A_THING):
            return False
        both_numbers = is_number(self.mine) and is_number(self.theirs)
        return both_numbers or any(figure.is_amount for figure in self._rival_figures)

    @property
    def is_of_notation(self) -> bool:
        """As between 190.6 and "190.60"."""
        texts = self._texts
        if not texts or self._key_is(_NAMES_A_THING):
            return False
        return all(map(_PLAIN_NUMBER.fullmatch, texts)) and Decimal(texts[0]) == Decimal(texts[1])

    @property
    def is_of_wording(self) -> bool:
        """A single word is taken for an enum or an identifier."""
        if not (isinstance(self.mine, str) and isinstance(self.theirs, str)):
            return False
        if self._key_is(_NAMES_A_THING) or self._key_is(_READ_BY_A_PROGRAM):
            return False
        return any(map(_FREE_TEXT.search, self._texts)) and not self._rival_figures

    @property
    def _texts(self) -> list[str]:
        values = self.mine, self.theirs
        scalar = all(is_number(value) or isinstance(value, str) for value in values)
        return list(map(str, values)) if scalar else []

    @cached_property
    def _rival_figures(self) -> list[Figure]:
        here, there = map(figures_in, self._texts or ["", ""])
        return rivals(unmatched(here, there), unmatched(there, here))

    def _key_is(self, kind: re.Pattern[str]) -> bool:
        return bool(kind.search(coordinates.snake_case(self.key)))


def compare_fields(reply: Reply, other: Reply, side: int, meaning: Meaning) -> Match:
    names = [[call["name"] for call in each.tool_calls] for each in (reply, other)]
    if names[0] != names[1]:
        return Match(agrees=False)
    found = list(_walk(reply.structured, other.structured, side))
    drifts = [each for each in found if not isinstance(each, _Difference)]
    differences = [e for e in found if isinstance(e, _Difference) and not e.is_of_notation]
    if any(each.is_of_amounts for each in differences):
        return Match(agrees=False, amounts_differ=True)
    agrees = (
        max(drifts, default=0) <= coordinates.tolerance(side)
        and all(each.is_of_wording for each in differences)
        and _mean_the_same(differences, meaning)
    )
    return Match(agrees, merit=-sum(drifts))


def _walk(first: Any, second: Any, side: int) -> Iterator[_Difference | float]:
    """Each value that differs, and for each coordinate its drift in pixels."""
    # A loop, because a model can nest deeper than Python can recurse.
    pending = [("", first, second)]
    while pending:
        key, mine, theirs = pending.pop()
        if isinstance(mine, Mapping) and isinstance(theirs, Mapping):
            inside = {at: (at, mine.get(at), theirs.get(at)) for at in {**mine, **theirs}}
        elif isinstance(mine, list) and isinstance(theirs, list) and len(mine) == len(theirs):
            inside = {at: (key, *pair) for at, pair in enumerate(zip(mine, theirs, strict=True))}
        else:
            if isinstance(mine, str) and isinstance(theirs, str):
                theirs = coordinates.with_places_as_in(mine, theirs, side)
            # To Python, True equals 1.
            if is_number(mine) != is_number(theirs) or mine != theirs:
                yield _Difference(key, mine, theirs)
            continue
        drifts = coordinates.drifts(key, mine, theirs, side)
        yield from drifts.values()
        pending += [field for at, field in inside.items() if at not in drifts]


def _mean_the_same(differences: list[_Difference], meaning: Meaning) -> bool:
    pairs = [(d.mine, d.theirs) for d in differences if plain(d.mine) != plain(d.theirs)]
    if len(pairs) > _MOST_EMBEDDED:
        return False
    if len(pairs) > _MOST_JUDGED:
        closeness = meaning.similarity(*zip(*pairs, strict=True)).diagonal()
        pairs = [pairs[at] for at in closeness.argsort()[:_MOST_JUDGED]]
    matches = (compare_prose(mine, theirs, "", meaning) for mine, theirs in pairs)
    return all(match.agrees and not match.disputed for match in matches)
