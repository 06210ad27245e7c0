"""Whether two answers mean the same, statement by statement."""

from vald_agent.consolidation.figures import figures_in, rivals, unmatched
from vald_agent.consolidation.match import Match
from vald_agent.consolidation.meaning import Meaning
from vald_agent.consolidation.words import plain, statements, words

_LIKELY = 0.5
_SAME_SUBJECT = 0.45


def compare_prose(text: str, other: str, prompt: str, meaning: Meaning) -> Match:
    if plain(text) == plain(other):
        return Match(agrees=True, merit=len(words(text)))
    mine, theirs = statements(text), statements(other)
    if not mine or not theirs:
        return Match(agrees=False)
    similarity = meaning.similarity(mine, theirs)
    entailed, _, contradicted = meaning.inference([(text, other), (other, text)]).max(axis=0)
    a, b = figures_in(text), figures_in(other)
    clash = rivals(unmatched(a, b), unmatched(b, a))
    related = entailed > _LIKELY or similarity.max() > _SAME_SUBJECT
    return Match(
        agrees=bool(related and contradicted < _LIKELY and not clash),
        amounts_differ=any(figure.is_amount for figure in clash),
        unconfirmed=any(figure.is_amount for figure in unmatched(a, b)),
        merit=len(words(text)),
    )
