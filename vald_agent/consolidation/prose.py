"""Whether two answers mean the same, statement by statement."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.optimize import linear_sum_assignment

from vald_agent.consolidation.figures import Figure, figures_in, rivals, unmatched
from vald_agent.consolidation.match import Match
from vald_agent.consolidation.meaning import Meaning
from vald_agent.consolidation.statements import LIKELY, Pair, relate
from vald_agent.consolidation.words import is_latin, plain, statements, words

# Cosines. Replies that neither entail nor contradict each other must be on the same subject, and
# the closer, the more the entailment model doubts them.
_SAME_SUBJECT, _PER_DOUBT = 0.45, 0.15
_COMPARABLE, _SAME_POINT = 0.3, 0.6
# Statements that both give a figure of their own are likely to be about the same thing.
_BOTH_GIVE_FIGURES = 0.3
_MOST_STATEMENTS, _MOST_JUDGED = 64, 12
_ASIDE_SHARE = 1 / 4
_FEW_WORDS, _READ_WHOLE = 8, 80
_CLASH_AS_WHOLES = 0.9
_HEDGES = ("This is an estimate.", "The amount is approximate.")
# A figure that is read off a page scores a few hundredths.
_HEDGED = 0.1

Place = tuple[int, int]
"""A statement of one reply, and its counterpart in the other."""


def compare_prose(text: str, other: str, prompt: str, meaning: Meaning) -> Match:
    if not text.strip() or not other.strip():
        return Match(agrees=False)
    if plain(text) == plain(other):
        return Match(agrees=True, merit=len(words(text)))
    return _Comparison(_Answer(text), _Answer(other), prompt, meaning).match()


class _Answer:
    def __init__(self, text: str) -> None:
        found = statements(text) or [text]
        *first, last = found[:_MOST_STATEMENTS]
        self.statements = [*first, " ".join([last, *found[_MOST_STATEMENTS:]])]
        self.text = " ".join(self.statements)
        self.is_short = len(found) == 1 and len(words(text)) < _FEW_WORDS
        self.figures = list(map(figures_in, self.statements))
        self.all_figures = [figure for figures in self.figures for figure in figures]

    def not_in(self, other: "_Answer") -> list[int]:
        made = set(map(plain, other.statements))
        return [at for at, text in enumerate(self.statements) if plain(text) not in made]


class _Comparison:
    def __init__(self, mine: _Answer, theirs: _Answer, prompt: str, meaning: Meaning) -> None:
        self._mine, self._theirs, self._prompt, self._meaning = mine, theirs, prompt, meaning
        self._only_mine = [unmatched(each, theirs.all_figures) for each in mine.figures]
        self._only_theirs = [unmatched(each, mine.all_figures) for each in theirs.figures]
        self._share_a_figure = sum(map(len, self._only_mine)) < len(mine.all_figures)
        # To an English embedder, any two texts in another script are close.
        self._is_latin = is_latin(mine.text + theirs.text)
        self._similarity = meaning.similarity(mine.statements, theirs.statements)

    def match(self) -> Match:
        clashes = {place: found for place in self._places if (found := self._rivals(place))}
        estimates = {place for place, found in clashes.items() if self._are_estimates(place, found)}
        misread = [place for place in clashes if place not in estimates]
        if any(self._is_misread_amount(place, clashes[place]) for place in misread):
            return Match(agrees=False, amounts_differ=True)
        related, contradicted = self._judge(
            [p for p in self._places if p not in misread], estimates
        )
        disputes = {*misread, *contradicted}
        mostly = related and self._are_lesser(disputes, share=1 / 2)
        disputed = sorted({at for at, _ in disputes | estimates})
        agrees = related and not misread
        if agrees and not self._are_lesser(disputes, _ASIDE_SHARE):
            agrees = self._is_only_detail(contradicted)
        return Match(
            agrees=agrees,
            mostly_agrees=mostly,
            unconfirmed=self._reads_an_amount_alone(),
            disputed=tuple(self._mine.statements[at] for at in disputed),
            merit=len(words(self._mine.text)),
        )

    @cached_property
    def _places(self) -> list[Place]:
        """The statements that only one reply makes, each with its counterpart among the other's."""
        gives = [list(map(bool, each)) for each in (self._only_mine, self._only_theirs)]
        rows, columns = self._mine.not_in(self._theirs), self._theirs.not_in(self._mine)
        if not rows or not columns:
            return []
        closeness = (self._similarity + _BOTH_GIVE_FIGURES * np.outer(*gives))[
            np.ix_(rows, columns)
        ]
        # One to one, so that two statements meet even if they contradict each other in other words.
        paired = set(zip(*linear_sum_assignment(closeness, maximize=True), strict=True))
        nearest = [
            *((i, closeness[i].argmax()) for i in set(range(len(rows))) - {i for i, _ in paired}),
            *(
                (closeness[:, j].argmax(), j)
                for j in set(range(len(columns))) - {j for _, j in paired}
            ),
        ]
        paired |= {place for place in nearest if closeness[place] >= _COMPARABLE}
        return sorted((rows[i], columns[j]) for i, j in paired)

    def _judge(self, places: list[Place], estimates: set[Place]) -> tuple[bool, list[Place]]:
        """Whether the replies are about the same thing, and where they contradict each other."""
        # What matters most comes first, and then the near copies in which one word can hide.
        places = sorted(places, key=lambda p: (not self._is_central(p), -self._similarity[p]))
        places = places[:_MOST_JUDGED]
        overall = self._meaning.similarity([self._mine.text], [self._theirs.text]).item()
        plainly = self._is_latin and overall > _SAME_SUBJECT + _PER_DOUBT
        pairs = [self._pair(place, blur=place in estimates) for place in places]
        judged = relate(pairs, self._prompt, self._meaning, fully=not plainly)
        relations = dict(zip(places, judged, strict=True))
        opening = [relation for place, relation in relations.items() if self._opens(place)]
        doubt = max((relation.doubt for relation in opening), default=0)
        related = (
            self._share_a_figure
            or any(relation.entailed for relation in opening)
            or (overall > _SAME_SUBJECT + _PER_DOUBT * doubt and (self._is_latin or doubt < LIKELY))
        )
        # A statement that has a true counterpart was only paired with another for want of better.
        borne_out = [place for place, relation in relations.items() if relation.entailed]
        return bool(related), [
            (i, j)
            for (i, j), relation in relations.items()
            if relation.contradicted
            and not any(
                (i == k or j == m) and self._similarity[k, m] > self._similarity[i, j]
                for k, m in borne_out
            )
        ]

    def _pair(self, place: Place, *, blur: bool) -> Pair:
        """With `blur`, both give the same estimate, so that the rest of them is what is judged."""
        mine, theirs = self._texts(place)
        for figure in self._rivals(place) if blur else ():
            mine, theirs = (text.replace(figure.written, "X") for text in (mine, theirs))
        is_short = self._mine.is_short or self._theirs.is_short
        return Pair(mine, theirs, self._similarity[place], is_short, self._similarity.size == 1)

    def _is_only_detail(self, contradicted: Sequence[Place]) -> bool:
        """Whether the replies, read whole, are compatible in spite of these later statements."""
        texts = self._mine.text, self._theirs.text
        if any(map(self._opens, contradicted)) or max(len(words(t)) for t in texts) > _READ_WHOLE:
            return False
        return bool(self._meaning.inference([texts, texts[::-1]])[:, 2].min() < _CLASH_AS_WHOLES)

    def _rivals(self, place: Place) -> list[Figure]:
        mine, theirs = self._only_mine[place[0]], self._only_theirs[place[1]]
        if not self._share_a_figure:
            return rivals(mine, theirs)
        # Beside a figure that they share, each may add one of its own: the tax, or a count.
        if self._similarity[place] < _SAME_POINT:
            return []
        return [
            figure
            for amounts in (True, False)
            for figure in rivals(
                *([f for f in s if f.is_amount == amounts] for s in (mine, theirs))
            )
        ]

    def _are_estimates(self, place: Place, figures: Sequence[Figure]) -> bool:
        """Round guesses that come after something else, and so are not the answer itself."""
        texts = self._texts(place)
        is_all = place == (0, 0) and min(len(words(text)) for text in texts) <= _FEW_WORDS
        return not is_all and all(f.is_round for f in figures) and self._is_hedged(texts)

    def _is_misread_amount(self, place: Place, figures: Sequence[Figure]) -> bool:
        if all(figure.is_round for figure in figures) and not self._is_central(place):
            return False
        return any(_is_amount(figure, text) for figure in figures for text in self._texts(place))

    def _reads_an_amount_alone(self) -> bool:
        asked = figures_in(self._prompt)
        return any(
            _is_amount(figure, text) and not (figure.is_round and self._is_hedged([text]))
            for text, figures in zip(self._mine.statements, self._only_mine, strict=True)
            for figure in unmatched(figures, asked)
        )

    def _is_hedged(self, texts: Sequence[str]) -> bool:
        chances = self._meaning.inference([(text, hedge) for text in texts for hedge in _HEDGES])
        return bool(chances[:, 0].max() > _HEDGED)

    def _are_lesser(self, disputes: set[Place], share: float) -> bool:
        count = max(len({place[side] for place in disputes}) for side in (0, 1))
        few = count < share * max(self._similarity.shape)
        return few and not any(map(self._is_central, disputes))

    def _texts(self, place: Place) -> tuple[str, str]:
        return self._mine.statements[place[0]], self._theirs.statements[place[1]]

    def _opens(self, place: Place) -> bool:
        return 0 in place

    def _is_central(self, place: Place) -> bool:
        return self._opens(place) or any(np.equal(place, self._asked_for))

    @cached_property
    def _asked_for(self) -> list[int]:
        """In each reply, the statement closest to the prompt."""
        if not self._prompt.strip():
            return [0, 0]
        return [
            int(self._meaning.similarity([self._prompt], answer.statements).argmax())
            for answer in (self._mine, self._theirs)
        ]


def _is_amount(figure: Figure, statement: str) -> bool:
    """A bare number in a longer sentence is rather a label: a bus route, a year, a shirt."""
    return figure.is_amount and (not figure.is_bare or len(words(statement)) <= _FEW_WORDS)
