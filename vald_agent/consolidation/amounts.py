"""Telling an amount that was read off the picture from a guess or a label."""

from collections.abc import Sequence

from vald_agent.consolidation.alignment import FEW_WORDS, Alignment, Place
from vald_agent.consolidation.figures import Figure, figures_in, unmatched
from vald_agent.consolidation.meaning import Meaning
from vald_agent.consolidation.words import words

_HEDGES = ("This is an estimate.", "The amount is approximate.")
# A statement of what a page says scores one or two hundredths.
_HEDGED = 0.05


def are_estimates(both: Alignment, place: Place) -> bool:
    """Round, hedged figures that come with something else, and so are not the answer itself."""
    texts = both.texts(place)
    if place == (0, 0) and min(len(words(text)) for text in texts) <= FEW_WORDS:
        return False
    return all(each.is_round for each in both.rivals(place)) and _is_hedged(texts, both.meaning)


def may_be_guesses(both: Alignment, place: Place) -> bool:
    """Round figures that nobody asked for. The model misses many a hedge."""
    return all(figure.is_round for figure in both.rivals(place)) and not both.is_central(place)


def are_misread(both: Alignment, place: Place) -> bool:
    return any(_is_reading(each, text) for each in both.rivals(place) for text in both.texts(place))


def reads_alone(both: Alignment) -> bool:
    """Whether the first answer reads an amount that neither the other nor the prompt gives."""
    read = [
        (figure, text)
        for text, figures in zip(both.mine.statements, both.only_mine, strict=True)
        for figure in figures
        if _is_reading(figure, text)
    ]
    asked = figures_in(both.prompt) if read else []
    new = [(figure, text) for figure, text in read if unmatched([figure], asked)]
    return any(not (f.is_round and _is_hedged([text], both.meaning)) for f, text in new)


def _is_reading(figure: Figure, statement: str) -> bool:
    """A bare number in a longer sentence is rather a label: a bus route, a year, a shirt."""
    return figure.is_amount and (not figure.is_bare or len(words(statement)) <= FEW_WORDS)


def _is_hedged(texts: Sequence[str], meaning: Meaning) -> bool:
    chances = meaning.inference([(text, hedge) for text in texts for hedge in _HEDGES])
    return bool(chances[:, 0].max() > _HEDGED)
