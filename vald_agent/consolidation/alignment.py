"""Two answers side by side: which statement of one corresponds to which of the other."""

from functools import cached_property

import numpy as np

from vald_agent.consolidation.figures import Figure, figures_in, rivals, unmatched
from vald_agent.consolidation.meaning import Meaning
from vald_agent.consolidation.words import plain, statements, words

FEW_WORDS = 8
_MOST_STATEMENTS = 64
# Cosines.
_STRAY, _COMPARABLE, _SAME_POINT = 0.2, 0.3, 0.6
_ANSWERS_THE_PROMPT = 0.4
# Statements that both give a figure of their own are likely to be about the same thing.
_BOTH_GIVE_FIGURES = 0.3

Place = tuple[int, int]
"""A statement of one answer, and its counterpart in the other."""


class Answer:
    def __init__(self, text: str) -> None:
        found = statements(text) or [text]
        *first, last = found[:_MOST_STATEMENTS]
        self.statements = [*first, " ".join([last, *found[_MOST_STATEMENTS:]])]
        self.text = " ".join(self.statements)
        self.is_short = len(found) == 1 and len(words(text)) < FEW_WORDS
        self.figures = list(map(figures_in, self.statements))
        self.all_figures = [figure for figures in self.figures for figure in figures]

    def not_in(self, other: "Answer") -> list[int]:
        made = set(map(plain, other.statements))
        return [at for at, text in enumerate(self.statements) if plain(text) not in made]


class Alignment:
    def __init__(self, text: str, other: str, prompt: str, meaning: Meaning) -> None:
        self.mine, self.theirs = mine, theirs = Answer(text), Answer(other)
        self.prompt, self.meaning = prompt, meaning
        self.only_mine = [unmatched(each, theirs.all_figures) for each in mine.figures]
        self.only_theirs = [unmatched(each, mine.all_figures) for each in theirs.figures]
        self.share_a_figure = sum(map(len, self.only_mine)) < len(mine.all_figures)
        self.similarity = meaning.similarity(mine.statements, theirs.statements)

    @cached_property
    def places(self) -> list[Place]:
        """The statements that only one answer makes, each with its counterpart."""
        from scipy.optimize import linear_sum_assignment  # Slow to import.

        rows, columns = self.mine.not_in(self.theirs), self.theirs.not_in(self.mine)
        if not rows or not columns:
            return []
        both = np.outer(list(map(bool, self.only_mine)), list(map(bool, self.only_theirs)))
        closeness = (self.similarity + _BOTH_GIVE_FIGURES * both)[np.ix_(rows, columns)]
        # One to one, so that two statements meet even if they conflict in quite different words.
        paired = linear_sum_assignment(closeness, maximize=True)
        left_over = [
            *((i, closeness[i].argmax()) for i in range(len(rows)) if i not in paired[0]),
            *((closeness[:, j].argmax(), j) for j in range(len(columns)) if j not in paired[1]),
        ]
        found = [*zip(*paired, strict=True), *(p for p in left_over if closeness[p] >= _COMPARABLE)]
        return sorted((rows[i], columns[j]) for i, j in found)

    def texts(self, place: Place) -> tuple[str, str]:
        return self.mine.statements[place[0]], self.theirs.statements[place[1]]

    def rivals(self, place: Place) -> list[Figure]:
        """The figures that the two statements give in each other's stead."""
        sides = self.only_mine[place[0]], self.only_theirs[place[1]]
        if not self.share_a_figure:
            return rivals(*sides)
        # Beside a figure that they share, each may add one of its own: the tax, or a count.
        if self.similarity[place] < _SAME_POINT:
            return []
        amounts = ([figure for figure in side if figure.is_amount] for side in sides)
        others = ([figure for figure in side if not figure.is_amount] for side in sides)
        return rivals(*amounts) + rivals(*others)

    def is_central(self, place: Place) -> bool:
        """Whether either statement opens its answer, or is the one that speaks to the prompt."""
        return opens(place) or any(np.equal(place, self._asked_for))

    def detail(self) -> int:
        """The first answer's words, less those that nothing in the other one bears on."""
        signs = np.where(self.similarity.max(axis=1) < _STRAY, -1, 1)
        signs[0] = 1
        return int(signs @ [len(words(text)) for text in self.mine.statements])

    @cached_property
    def _asked_for(self) -> list[int]:
        if not self.prompt.strip():
            return [0, 0]
        rows = (
            self.meaning.similarity([self.prompt], answer.statements)[0]
            for answer in (self.mine, self.theirs)
        )
        return [int(row.argmax()) if row.max() >= _ANSWERS_THE_PROMPT else 0 for row in rows]


def opens(place: Place) -> bool:
    return 0 in place
