"""What a field is for, where its values cannot show it: 412 may be a price, an ID or a pixel.

The entailment model judges the field's name and description. The benchmark's calls set the bars.
"""

import re
from collections.abc import Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from vald_agent.consolidation.ballot import Ballot
from vald_agent.consolidation.declarations import Declared, declarations
from vald_agent.consolidation.meaning import Meaning
from vald_agent.consolidation.statements import LIKELY

_PLACE_OR_AMOUNT = ("These are coordinates.", "This says how much or how many.")
_ID_OR_AMOUNT = ("This is an ID.", "This is an amount.")
_COMMAND = ("This is a command.",)
# The same numbers every time, so that a field's role never turns on what a view read.
_SAMPLE_PLACE = "(640, 360)"
# Log odds of a place against an amount.
_SURELY_A_PLACE, _LIKELY_A_PLACE, _SURELY_AN_AMOUNT = 2, 0.6, -1
# Scores and sizes can be likely places too, so the embedder has to second that, at this cosine.
_POINTING, _LIKE_POINTING = "click at a position", 0.4
_MOST_ASKED = 32
_LONGEST = 200

_SENTENCE = re.compile(r"""["']?(?:[A-Z][^\W\dA-Z_]*(?:['’]\w+)?[,:]?\s|[^\x00-\x7f])""")
# Operators, options, paths, calls and subscripts.
_SYNTAX = re.compile(r"""[=|{}<>\\]|&&|\s--?[A-Za-z]|(?:^|\s)[~.]*/\w|\w\([)"']|\w\[""")


class Field(NamedTuple):
    tool: str
    """Empty in a JSON document."""
    key: str
    """Empty for the whole of a call or document. A list's items have the list's key."""


def spelled_out(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[_-]+", " ", name).lower().strip()


class Roles:
    def __init__(self, ballot: Ballot, meaning: Meaning) -> None:
        self._ballot, self._meaning = ballot, meaning
        self._declarations = cache(partial(declarations, ballot.schemas))
        self._asked: set[str] = set()

    def declared(self, field: Field) -> Declared:
        return self._declarations(field.tool).get(field.key, Declared())

    def is_place(self, field: Field, keys: Sequence[str] = ()) -> bool:
        """Whether a list, or these keys of an object, hold coordinates."""
        label = self._label(field, keys) or self._ballot.prompt.strip()[-_LONGEST:]
        odds = self._odds_of_a_place(label) if label else 0
        if _LIKELY_A_PLACE < odds <= _SURELY_A_PLACE:
            return bool(self._meaning.similarity([label], [_POINTING]).item() > _LIKE_POINTING)
        return odds > _SURELY_A_PLACE

    def is_described_as_amount(self, field: Field) -> bool:
        if not self.declared(field).description:
            return False
        return self._odds_of_a_place(self._label(field)) < _SURELY_AN_AMOUNT

    def is_identifier(self, field: Field) -> bool:
        # Without the tool's name, which lends its own sense to every field.
        name = self._described(field)
        identifier, amount = self._chances(name, _ID_OR_AMOUNT) if name else (0, 0)
        return bool(identifier > max(LIKELY, amount))

    def is_command(self, field: Field, text: str) -> bool:
        """The model also takes "Buy milk" for a command, so it is not asked about a sentence."""
        if _SENTENCE.match(text):
            return False
        [chance] = self._chances(f"{self._described(field)}: {text[:_LONGEST]}", _COMMAND)
        return bool(chance > LIKELY)

    def _label(self, field: Field, keys: Sequence[str] = ()) -> str:
        parts = spelled_out(field.tool), self._described(field), ", ".join(map(spelled_out, keys))
        return " ".join(filter(None, parts))

    def _described(self, field: Field) -> str:
        description = self.declared(field).description[:_LONGEST].rstrip(". ")
        return ": ".join(filter(None, (spelled_out(field.key), description)))

    def _odds_of_a_place(self, label: str) -> float:
        chances = self._chances(f"{label}: {_SAMPLE_PLACE}", _PLACE_OR_AMOUNT).clip(0.001, 0.999)
        place, amount = np.log(chances / (1 - chances))
        return float(place - amount)

    def _chances(self, premise: str, claims: Sequence[str]) -> Any:
        """Past the limit no claim holds, which leaves a number an amount."""
        if premise not in self._asked and len(self._asked) >= _MOST_ASKED:
            return np.zeros(len(claims))
        self._asked.add(premise)
        return self._meaning.inference([(premise, claim) for claim in claims])[:, 0]


def has_syntax(text: str) -> bool:
    """Whether it is written as code is. A sentence that mentions a path is still a sentence."""
    return not _SENTENCE.match(text) and bool(_SYNTAX.search(text))
