"""Currencies and units of measure by their names and signs, from Unicode's locale data."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import Literal

from babel import Locale, numbers, units

LANGUAGES = ("en", "de", "es", "fr", "it", "nl", "pl", "pt", "ru", "tr", "ja", "ko", "zh")
_CURRENCIES = "USD EUR GBP CAD AUD CHF JPY CNY KRW INR BRL MXN PLN RUB TRY"
_UNITS = """microgram milligram gram kilogram tonne ounce pound millimeter centimeter meter
kilometer inch foot mile milliliter liter gallon kilometer-per-hour mile-per-hour celsius
fahrenheit percent second minute hour day week month year watt kilowatt kilowatt-hour volt
kilobyte megabyte gigabyte terabyte"""
_LENGTHS: tuple[Literal["long", "short"], ...] = ("long", "short")
# Between them, these call up the singular and each plural.
_COUNTS = (1, 2, 5)

Unit = frozenset[str]
"""All that a name can stand for: "$" is any of several dollars. Empty if it is no unit."""


def unit_named(name: str) -> Unit:
    if name in _currency_codes():
        return frozenset({name})
    if known := _names().get(_plain(name)):
        return frozenset(known)
    is_sign = len(name) == 1 and unicodedata.category(name) == "Sc"
    return frozenset({name} if is_sign else ())


@cache
def _currency_codes() -> set[str]:
    return numbers.list_currencies()


@cache
def _names() -> dict[str, set[str]]:
    meanings = defaultdict(set)
    for locale in map(Locale, LANGUAGES):
        for name, meaning in (*_currency_names(locale), *_unit_names(locale)):
            meanings[_plain(name)].add(meaning)
    return dict(meanings)


def _currency_names(locale: Locale) -> Iterator[tuple[str, str]]:
    for code in _CURRENCIES.split():
        sign = numbers.get_currency_symbol(code, locale)
        names = " ".join(numbers.get_currency_name(code, count, locale) for count in _COUNTS)
        # People shorten "CA$" to "$", and "Canadian dollars" to "dollars".
        short = [sign[-1]] if unicodedata.category(sign[-1]) == "Sc" else []
        yield from ((name, code) for name in (code, sign, *short, *names.split()))


def _unit_names(locale: Locale) -> Iterator[tuple[str, str]]:
    for unit, length, count in product(_UNITS.split(), _LENGTHS, _COUNTS):
        yield units.format_unit(count, unit, length, locale=locale).replace(str(count), ""), unit


def _plain(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().strip(" .")
