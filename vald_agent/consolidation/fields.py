"""Whether two sets of tool calls, or two JSON documents, agree field by field."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any

from vald_agent.consolidation import coordinates
from vald_agent.consolidation.ballot import Ballot
from vald_agent.consolidation.coordinates import is_number
from vald_agent.consolidation.figures import Figure, figures_in, rivals, unmatched
from vald_agent.consolidation.match import Match
from vald_agent.consolidation.meaning import Meaning
from vald_agent.consolidation.prose import compare_prose
from vald_agent.consolidation.roles import Field, Roles, has_syntax
from vald_agent.consolidation.words import UNSPACED
from vald_agent.models.protocols import Reply

_FREE_TEXT = re.compile(rf"\S\s+\S|[{UNSPACED}]{{4}}")
_PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9]\d*)(?:\.\d\d?)?")
_WHOLE = re.compile(r"#?\d+")
_MOST_JUDGED, _MOST_EMBEDDED = 16, 256


@dataclass(frozen=True)
class _Difference:
    field: Field
    mine: Any
    theirs: Any

    def is_of_amounts(self, roles: Roles) -> bool:
        both_numbers = is_number(self.mine) and is_number(self.theirs)
        if not (both_numbers or any(figure.is_amount for figure in self._rival_figures)):
            return False
        # A fraction or a currency shows an amount, whatever the field is called.
        return not (all(map(_WHOLE.fullmatch, self._texts)) and roles.is_identifier(self.field))

    @property
    def is_of_notation(self) -> bool:
        """As between 190.6 and "190.60"."""
        texts = self._texts
        if not texts:
            return False
        return all(map(_PLAIN_NUMBER.fullmatch, texts)) and Decimal(texts[0]) == Decimal(texts[1])

    def is_of_wording(self, roles: Roles) -> bool:
        """A single word is taken for an enum or an identifier."""
        if not (isinstance(self.mine, str) and isinstance(self.theirs, str)):
            return False
        if any(map(has_syntax, self._texts)) or roles.declared(self.field).is_enum:
            return False
        return any(map(_FREE_TEXT.search, self._texts)) and not self._rival_figures

    def is_read_to_the_letter(self, roles: Roles) -> bool:
        """To a program, "git push origin" is no paraphrase of "git push origin main"."""
        return roles.is_identifier(self.field) or roles.is_command(self.field, min(self._texts))

    @property
    def _texts(self) -> list[str]:
        values = self.mine, self.theirs
        scalar = all(is_number(value) or isinstance(value, str) for value in values)
        return list(map(str, values)) if scalar else []

    @cached_property
    def _rival_figures(self) -> list[Figure]:
        here, there = map(figures_in, self._texts or ["", ""])
        return rivals(unmatched(here, there), unmatched(there, here))


def compare_fields(reply: Reply, other: Reply, ballot: Ballot, meaning: Meaning) -> Match:
    names = [[call["name"] for call in each.tool_calls] for each in (reply, other)]
    if names[0] != names[1]:
        return Match(agrees=False)
    roles = Roles(ballot, meaning)
    found = list(_walk(reply, other, ballot.side, roles))
    drifts = [each for each in found if not isinstance(each, _Difference)]
    differences = [e for e in found if isinstance(e, _Difference) and not e.is_of_notation]
    if any(each.is_of_amounts(roles) for each in differences):
        return Match(agrees=False, amounts_differ=True)
    agrees = (
        max(drifts, default=0) <= coordinates.tolerance(ballot.side)
        and all(each.is_of_wording(roles) for each in differences)
        and _mean_the_same(differences, roles, meaning)
    )
    return Match(agrees, merit=-sum(drifts))


def _walk(reply: Reply, other: Reply, side: int, roles: Roles) -> Iterator[_Difference | float]:
    """Each value that differs, and for each coordinate its drift in pixels."""
    calls = zip(reply.tool_calls, other.tool_calls, strict=True)
    pending = [(Field(str(call["name"]), ""), call["args"], its["args"]) for call, its in calls]
    pending = pending or [(Field("", ""), reply.structured, other.structured)]
    # A loop, because a model can nest deeper than Python can recurse.
    while pending:
        field, mine, theirs = pending.pop()
        if isinstance(mine, Mapping) and isinstance(theirs, Mapping):
            keys = {**mine, **theirs}
            inside = {at: (Field(field.tool, at), mine.get(at), theirs.get(at)) for at in keys}
        elif isinstance(mine, list) and isinstance(theirs, list) and len(mine) == len(theirs):
            inside = {at: (field, *pair) for at, pair in enumerate(zip(mine, theirs, strict=True))}
        else:
            if isinstance(mine, str) and isinstance(theirs, str):
                theirs = coordinates.with_places_as_in(mine, theirs, side)
            # To Python, True equals 1.
            if is_number(mine) != is_number(theirs) or mine != theirs:
                yield _Difference(field, mine, theirs)
            continue
        drifts = coordinates.drifts(field, mine, theirs, side, roles)
        yield from drifts.values()
        pending += [each for at, each in inside.items() if at not in drifts]


def _mean_the_same(differences: list[_Difference], roles: Roles, meaning: Meaning) -> bool:
    if len(differences) > _MOST_EMBEDDED:
        return False
    if len(differences) > _MOST_JUDGED:
        mine, theirs = zip(*((each.mine, each.theirs) for each in differences), strict=True)
        closeness = meaning.similarity(mine, theirs).diagonal()
        differences = [differences[at] for at in closeness.argsort()[:_MOST_JUDGED]]
    matches = (compare_prose(each.mine, each.theirs, "", meaning) for each in differences)
    if not all(match.agrees and not match.disputed for match in matches):
        return False
    return not any(each.is_read_to_the_letter(roles) for each in differences)
