"""The facts in a response that sentence embeddings blur: numbers, yes or no, colours, names."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Literal, Self

from vald_agent.consolidation import vocabulary

PromptKind = Literal["caption", "question"]

_ASKS_FOR_DESCRIPTION = re.compile(
    r"\b(describe|description|caption|summari[sz]e|tell me about|what do you see"
    r"|what( is|'s) (in|on|shown in|happening in) (this|the) (image|picture|photo)\W*$)",
    re.IGNORECASE,
)
_ASKS_FOR_FACT = re.compile(r"\b(how (many|much)|count|read|transcribe|total)\b", re.IGNORECASE)
# Chinese, Japanese and Thai put no spaces between words, so each character is a token.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_TOKEN = re.compile(
    rf"(?<!\w)-?\d+(?:[.,:/]\d+)*(?![^\W{_UNSPACED}])|[{_UNSPACED}]|[^\W{_UNSPACED}]+"
)
_QUOTED = re.compile(r'["“«「]([^"“”«»「」]{1,200})["”»」]')
_SHORT = 4


def prompt_kind(prompt: str) -> PromptKind:
    """Descriptions may differ in their details. Answers to a question may not."""
    describes = _ASKS_FOR_DESCRIPTION.search(prompt) and not _ASKS_FOR_FACT.search(prompt)
    return "caption" if describes or not prompt.strip() else "question"


def tokens(text: str) -> list[str]:
    plain = unicodedata.normalize("NFKC", text).casefold().replace("’", "'")
    words = _TOKEN.findall(re.sub(r"n't\b", " not", plain))
    return [vocabulary.SPELLINGS.get(word, word) for word in words]


def figures(text: str) -> frozenset[str]:
    """Numbers of several digits, which are read off a picture rather than counted in it."""
    return frozenset(token for token in tokens(text) if sum(map(str.isdigit, token)) > 1)


def content_words(text: str) -> frozenset[str]:
    return frozenset(_content_in_order(text))


def _content_in_order(text: str) -> list[str]:
    # An "A" with no noun after it is an option or a letter, not the article.
    words = (
        w for w in tokens(re.sub(r"\bA\b(?! \w)", "letter_a", text)) if w not in vocabulary.FILLER
    )
    stems = (w.removesuffix("s") if len(w) > 3 and w.isalpha() else w for w in words)
    return list(dict.fromkeys("not" if stem in vocabulary.DENIALS else stem for stem in stems))


@dataclass(frozen=True)
class Claims:
    stance: bool | None
    """Whether it opens with a yes or a no."""
    denies: bool
    numbers: tuple[str, ...]
    quoted: frozenset[str]
    words: frozenset[str]
    """What it adds to the question."""
    order: tuple[str, ...]
    """The same words in their order, unless they are a list."""
    choice: tuple[str, ...]
    """The question's own words that it picks, in order, if picking is how it answers."""

    @classmethod
    def of(cls, response: str, question: str) -> Self:
        said = tokens(response)
        # "One" is a count unless it stands for a noun, as in "one of them".
        counted = tokens(re.sub(r"\b(one of|no one|the other one)\b", "", response, flags=re.I))
        asked = set(tokens(question))
        numbers = [token for token in counted if any(map(str.isdigit, token))]
        content, given = _content_in_order(response), content_words(question)
        picks = given.issuperset(content) or not vocabulary.OR.isdisjoint(asked)
        return cls(
            stance=vocabulary.STANCES.get(said[0]) if said else None,
            denies=not vocabulary.DENIALS.isdisjoint(said),
            numbers=tuple(dict.fromkeys([n for n in numbers if n not in asked] or numbers)),
            quoted=frozenset(" ".join(tokens(text)) for text in _QUOTED.findall(response)),
            words=frozenset(content) - given,
            order=() if "and" in said else tuple(w for w in content if w not in given),
            choice=tuple(word for word in content if word in given and picks),
        )

    def settle(self, other: Self, kind: PromptKind) -> bool | None:
        """Whether two responses agree, or None if only their overall meaning can tell."""
        if kind == "caption":
            counted = self.numbers and other.numbers
            return False if counted and set(self.numbers).isdisjoint(other.numbers) else None
        if self.stance is not None and other.stance is not None:
            return self.stance == other.stance and not _clash(self.numbers, other.numbers)
        short = min(len(self.words), len(other.words)) <= _SHORT
        if self._contradicts(other, short):
            return False
        if self.words <= other.words or other.words <= self.words:
            return True if (self.words and other.words) or self.words == other.words else None
        one_word_swapped = len(self.words - other.words) == len(other.words - self.words) == 1
        return False if one_word_swapped or (short and self.words.isdisjoint(other.words)) else None

    def _contradicts(self, other: Self, short: bool) -> bool:
        # A long answer may mention a number or a denial in passing.
        if short and (self.denies != other.denies or self.numbers != other.numbers):
            return True
        if _clash(self.numbers, other.numbers) or (short and self._picks_otherwise(other)):
            return True
        if self.words == other.words and _clash(self.order, other.order):
            return True
        pairs = [(self.words & group, other.words & group) for group in vocabulary.ALTERNATIVES]
        return any(
            not (mine <= theirs or theirs <= mine)
            for mine, theirs in [*pairs, (self.quoted, other.quoted)]
        )

    def _picks_otherwise(self, other: Self) -> bool:
        fewer, more = sorted((self.choice, other.choice), key=len)
        if tuple(word for word in more if word in fewer) != fewer:
            return True
        return bool(more) and not fewer and self.words.isdisjoint(other.words)


def _clash(first: tuple[str, ...], second: tuple[str, ...]) -> bool:
    return bool(first and second and first != second)
