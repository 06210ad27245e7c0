"""Whether two statements, one from each of two replies, can both be true."""

import math
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from vald_agent.consolidation.figures import figures_in
from vald_agent.consolidation.meaning import Meaning
from vald_agent.consolidation.words import is_latin, words

LIKELY = 0.5
# The chances from which a contradiction counts. The model also suspects one wherever two rich
# sentences dwell on different details, and it is slow to see one in words that both texts share.
_HINTED, _SUSPECTED, _PROBABLE, _CERTAIN = 0.12, 0.4, 0.95, 0.98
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
    is_later: bool
    """Neither of them opens its reply."""

    @property
    def is_brief(self) -> bool:
        return self.is_short and self.is_all

    @property
    def is_nested(self) -> bool:
        """Whether one only adds a word or two to the other, as "A bus stop" does to "A bus"."""
        fewer, more = sorted((Counter(words(self.mine)), Counter(words(self.theirs))), key=len)
        return fewer < more and (more - fewer).total() <= 2

    @property
    def is_pointed(self) -> bool:
        """Whether there is no stray detail that the model could mistake for a contradiction."""
        return self.is_short or self.similarity >= _NEARLY_THE_SAME

    def may_clash(self, forward: float) -> bool:
        """Whether the way back has to be asked too."""
        if self.is_pointed:
            return self.is_short or forward > _SUSPECTED
        return forward > (_SUSPECTED if self.is_later else _CERTAIN)

    def clashes(self, forward: float, backward: float, *, entailed: bool) -> bool:
        """From the chances of a contradiction, with the longer statement as the premise first."""
        if self.is_brief and self.is_nested and forward > _HINTED:
            return True
        if self.is_brief and not entailed:
            return (forward + backward) / 2 > _SUSPECTED
        if self.is_pointed:
            return min(forward, backward) > _SUSPECTED
        # Such a dispute is checked against the whole replies, so a false one seldom costs a view.
        if self.is_later and min(forward, backward) > _SUSPECTED:
            return pooled(forward, backward) > _PROBABLE
        return min(forward, backward) > _CERTAIN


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
    again = [at for at, p in enumerate(pairs) if fully or p.may_clash(forward[at, 2])]
    backward = forward.copy()
    if again:
        backward[again] = meaning.inference([(texts[at][1], texts[at][0]) for at in again])
    relations = []
    for pair, one, two in zip(pairs, forward, backward, strict=True):
        entailed = bool(max(one[0], two[0]) > LIKELY)
        contradicted = pair.clashes(float(one[2]), float(two[2]), entailed=entailed)
        relations.append(Relation(entailed, contradicted, float(max(one[2], two[2]))))
    return relations


def pooled(one: float, other: float) -> float:
    """The chance at the mean of their log odds, so that a near certainty outweighs a doubt."""
    yes, no = math.sqrt(one * other), math.sqrt((1 - one) * (1 - other))
    return yes / (yes + no) if yes else 0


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
