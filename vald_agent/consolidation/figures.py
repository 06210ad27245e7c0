"""What has to match exactly, because models blur it: amounts, dates, times and identifiers."""

import re
import unicodedata
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from typing import Literal

from price_parser.parser import parse_number

from vald_agent.consolidation.units import LANGUAGES, Unit, unit_named
from vald_agent.consolidation.words import UNSPACED

_LETTER = rf"[^\W\d_{UNSPACED}]"
_DATE = re.compile(
    rf"""(?<![\d.,/-])(?:
        \d{{4}}[-/.]\d\d?[-/.]\d\d? | \d\d?([-/.])\d\d?\1(?:\d{{4}}|\d\d)
      | \d{{4}}\ ?[年년]\ ?\d\d?\ ?[月월]\ ?\d\d?\ ?[日일]
      | \d\d?(?:\.|[a-z]{{1,2}})?[ -](?:\w\w\ )?{_LETTER}{{3,12}}\.?,?[ -](?:\w\w\ )?\d{{4}}
      | \b{_LETTER}{{3,12}}\.?\ \d\d?[a-z]{{0,2}},?\ \d{{4}}
    )(?![.,/-]?\d)""",
    re.VERBOSE,
)
_FIGURE = re.compile(
    r"""(?P<hour>\d\d?):(?P<minute>\d\d(?::\d\d)?)(?:\ ?(?P<half>(?i:[ap]))\.?(?i:m)\b)?
    | (?<![A-Za-z0-9])(?P<identifier>
        [\w.+-]{1,64}@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)+ | (?:https?://|www\.)[!-~]*[A-Za-z0-9]
      | (?:[A-Z]{1,12}[-_]|[A-Za-z]{1,12}_?)\d[A-Za-z0-9]*
        (?:[-_/][A-Z0-9]+|\ \d{4}\b)*(?![.,]?\d)
      | \d+(?:[A-Za-z]+\d[A-Za-z0-9]*|[A-Z]\b) | \d+(?:-\d+){2,} | 0\d+(?![.,]?\d)
    )
    | (?P<minus>(?<![\w%])[-−](?=[^\w\s]?\d))?(?P<sign>[^\w\s])??
      (?P<number>\d{1,3}(?:[ '’]\d{3}(?!\d))+(?:[.,]\d+)? | \d+(?:[.,]\d+)*)""",
    re.VERBOSE,
)
_BEFORE = re.compile(r"(?:(?<![A-Za-z])[A-Z]{3}|[A-Z]{0,2}[^\w\s%])(?= ?$)")
_AFTER = re.compile(rf"[ -]?(°? ?{_LETTER}+(?:[/ ]{_LETTER}+){{0,2}}|[{UNSPACED}]{{1,4}}|[^\w\s])")
# From here on, a whole number is read off a picture rather than counted in it.
_TOO_MANY_TO_COUNT = 100


@dataclass(frozen=True)
class Figure:
    kind: Literal["number", "date", "time", "identifier"]
    readings: tuple[Hashable, ...]
    """Several if it can be read in several ways, as 03/04/2025 can."""
    written: str
    unit: Unit = frozenset()

    @property
    def is_bare(self) -> bool:
        return not self.unit and self.written.isdecimal()

    @property
    def is_amount(self) -> bool:
        value = self.readings[0]
        return isinstance(value, Decimal) and (not self.is_bare or value >= _TOO_MANY_TO_COUNT)

    @property
    def is_round(self) -> bool:
        """As a guess would be: 900 or 2,500, but not 2,530 or 900.00."""
        return self.kind == "number" and bool(re.fullmatch(r"\d\d?00+|\d50", str(self.readings[0])))

    def matches(self, other: "Figure") -> bool:
        if self.unit and other.unit and self.unit.isdisjoint(other.unit):
            return False
        if len(self.readings) == len(other.readings):
            return self.readings == other.readings
        return not set(self.readings).isdisjoint(other.readings)


def figures_in(text: str) -> list[Figure]:
    found = []

    def take_date(match: re.Match[str]) -> str:
        if readings := _dates(match[0]):
            found.append(Figure("date", readings, match[0]))
        return " " if readings else match[0]

    rest = _DATE.sub(take_date, unicodedata.normalize("NFKC", text))
    return [*found, *map(_figure, _FIGURE.finditer(rest))]


def unmatched(figures: Iterable[Figure], others: Iterable[Figure]) -> list[Figure]:
    by_reading: dict[Hashable, set[Figure]] = {}
    for other in others:
        for reading in other.readings:
            by_reading.setdefault(reading, set()).add(other)
    return [
        figure
        for figure in figures
        if not any(figure.matches(o) for r in figure.readings for o in by_reading.get(r, ()))
    ]


def rivals(mine: Sequence[Figure], theirs: Sequence[Figure]) -> list[Figure]:
    """Of the figures that only one side gives, those that take each other's place."""
    kinds = {figure.kind for figure in mine} & {figure.kind for figure in theirs}
    return [figure for figure in (*mine, *theirs) if figure.kind in kinds]


def _figure(match: re.Match[str]) -> Figure:
    if match["identifier"]:
        return Figure("identifier", (re.sub(r"[- ]", "", match[0]).casefold(),), match[0])
    if match["hour"]:
        hour, half = int(match["hour"]), (match["half"] or "").lower()
        hours = [hour % 12 + 12 * (half == "p")] if half else [hour, hour % 12 + 12]
        readings = tuple((each, match["minute"]) for each in dict.fromkeys(hours))
        return Figure("time", readings, match[0])
    value = _value(match["number"])
    if value is None:
        return Figure("identifier", (match["number"],), match["number"])
    unit = _unit_around(match.string, *match.span("number"))
    return Figure(
        "number", (value.copy_negate() if match["minus"] else value,), match["number"], unit
    )


def _value(number: str) -> Decimal | None:
    digits = re.sub(r"[ '’]", "", number)
    # The library would take the mark in 0.125 or 1250.125 for a separator of thousands.
    fraction = re.fullmatch(r"(?:0|\d{4,})([.,])\d+", digits)
    return parse_number(digits, fraction[1] if fraction else None)


def _unit_around(text: str, start: int, end: int) -> Unit:
    before, after = _BEFORE.search(text[max(0, start - 5) : start]), _AFTER.match(text, end)
    names = [before[0], before[0][-1]] if before and not before[0].isalpha() else []
    names += [before[0]] if before else []
    if after and re.match(f"[{UNSPACED}]", after[1]):
        names += [after[1][:length] for length in range(len(after[1]), 0, -1)]
    elif after:
        parts = after[1].replace("° ", "°").split()
        names += [" ".join(parts[:length]) for length in range(len(parts), 0, -1)]
    return next(filter(None, map(unit_named, names)), frozenset())


@lru_cache(maxsize=1024)
def _dates(text: str) -> tuple[Hashable, ...]:
    from dateparser import parse  # It takes a tenth of a second to import.

    orders = ["YMD"] if text[:4].isdecimal() else ["DMY", "MDY"]
    dates = (
        parse(
            text,
            languages=list(LANGUAGES),
            settings={"DATE_ORDER": order, "STRICT_PARSING": True, "PARSERS": ["absolute-time"]},
        )
        for order in orders
    )
    return tuple(dict.fromkeys(date.date() for date in dates if date))
