"""Whether two statements, one from each of two replies, can both be true."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from vald_agent.consolidation.figures import figures_in
from vald_agent.consolidation.meaning import Meaning
from vald_agent.consolidation.words import is_latin

LIKELY = 0.5
_SUSPECTED, _CERTAIN = 0.4, 0.98
# From this cosine, two statements differ in a word or two, which is then the point.
_NEARLY_THE_SAME = 0.9
# A long prompt mostly ends with its question.
_QUESTION_LENGTH = 200


@dataclass(frozen=True)
class Pair:
    mine: str
    theirs: str
    similarity: float
    is_short: bool
    """One of them is a whole reply of a few words, which needs its question: "No.", "A kite."."""
    is_all: bool
    """Neither reply says anything else."""

    @property
    def bar(self) -> float:
        """The chance from which a contradiction counts.

        The model also suspects one wherever two rich sentences dwell on different details.
        """
        return _SUSPECTED if self.is_short or self.similarity >= _NEARLY_THE_SAME else _CERTAIN


@dataclass(frozen=True)
class Relation:
    entailed: bool
    """One of them follows from the other."""
    contradicted: bool
    doubt: float
    """The highest chance of a contradiction, either way round."""


def relate(pairs: Sequence[Pair], prompt: str, meaning: Meaning, *, fully: bool) -> list[Relation]:
    """A real contradiction holds both ways round, so unless `fully`, one way can rule it out."""
    if not pairs:
        return []
    texts = [_as_judged(pair, prompt) for pair in pairs]
    forward = meaning.inference(texts)
    again = [at for at, p in enumerate(pairs) if fully or p.is_short or forward[at, 2] > p.bar]
    backward = forward.copy()
    if again:
        backward[again] = meaning.inference([(texts[at][1], texts[at][0]) for at in again])
    relations = []
    for pair, one, two in zip(pairs, forward, backward, strict=True):
        entailed = bool(max(one[0], two[0]) > LIKELY)
        # Between two brief answers there is no stray detail to explain a one-sided doubt.
        brief = pair.is_short and pair.is_all and not entailed
        chance = (one[2] + two[2]) / 2 if brief else min(one[2], two[2])
        relations.append(Relation(entailed, bool(chance > pair.bar), float(max(one[2], two[2]))))
    return relations


def _as_judged(pair: Pair, prompt: str) -> tuple[str, str]:
    """The longer comes first, whichever reply it is from, so that one judgement serves both."""
    shorter, longer = sorted((pair.mine, pair.theirs), key=lambda text: (len(text), text))
    shorter = _with_dates_as_in(longer, shorter)
    # As answers to one question, unrelated statements conflict. It costs tokens, so where the
    # embedder can tell that they are unrelated, only a short answer gets it.
    if not pair.is_short and is_latin(longer):
        return longer, shorter
    question = prompt.strip()[-_QUESTION_LENGTH:]
    return f"{question} {longer}".lstrip(), f"{question} {shorter}".lstrip()


def _with_dates_as_in(model: str, text: str) -> str:
    """To the model, "9:15 pm" contradicts "21:15"."""
    written = [each for each in figures_in(model) if each.kind in ("date", "time")]
    for figure in figures_in(text) if written else ():
        for other in filter(figure.matches, written):
            text = unicodedata.normalize("NFKC", text).replace(figure.written, other.written)
    return text
