"""What most of the views say, and whether an answer is faithful to them."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from vald_agent.config import ConsensusRule
from vald_agent.consolidation.claims import Claims, content_words, figures, prompt_kind, tokens
from vald_agent.models.protocols import Embedder, Floats

# The cosine from which two responses mean the same, unless their facts conflict.
SAME_MEANING = {"caption": 0.45, "question": 0.7}
# Two honest captions fall short of 0.45 one time in eight, and each such time costs a view.
_SAME_SUBJECT = 0.35
# How much further from the views than a typical view an LLM's answer may lie.
_SLACK = 0.1
# With these, an LLM talks about its inputs instead of the picture.
_SHOP_TALK = content_words("descriptions captions copies replies responses merged majority")


class Panel:
    """The views' responses to one prompt."""

    def __init__(
        self,
        responses: Sequence[str],
        prompt: str,
        embedder: Embedder,
        known: dict[str, Floats] | None = None,
        rule: ConsensusRule = "brief",
    ) -> None:
        """`known` carries embeddings over from one round of views to the next."""
        self.responses = list(responses)
        self._prompt, self._kind, self._embedder = prompt, prompt_kind(prompt), embedder
        self._vectors = {} if known is None else known
        self._brief = rule == "brief"
        loose = self._brief and self._kind == "caption"
        self._close = _SAME_SUBJECT if loose else SAME_MEANING[self._kind]

    @property
    def identical(self) -> bool:
        return len({tuple(tokens(response)) for response in self.responses}) == 1

    @cached_property
    def majority(self) -> str | None:
        """The best of the responses with which most views agree."""
        backed = [response for response in self.responses if self._has_majority(response)]
        if self._brief and self._kind == "caption":
            # What a longer caption adds is mostly what the other views did not see.
            return max(backed, key=lambda r: (sum(self.agreement(r)), -len(r)), default=None)
        return max(backed, key=lambda r: self._similarities(r).mean(), default=None)

    @property
    def disputes_figures(self) -> bool:
        """Whether the views read a number differently, which further views cannot settle."""
        readings = set(map(self.figures_read, self.responses))
        return self._kind == "question" and len(readings) > 1

    def figures_read(self, answer: str) -> frozenset[str]:
        """The numbers in `answer` that every view has to confirm."""
        return figures(answer) - figures(self._prompt) if self._brief else frozenset()

    def agreement(self, answer: str) -> list[bool]:
        if not answer.strip():
            return [False] * len(self.responses)
        claims, agreed = Claims.of(answer, self._prompt), []
        for response, similarity in zip(self.responses, self._similarities(answer), strict=True):
            settled = claims.settle(Claims.of(response, self._prompt), self._kind)
            close = similarity >= self._close if settled is None else settled
            agreed.append(bool(close and response.strip()))
        return agreed

    def supports(self, answer: str, raw_answer: str | None) -> bool:
        """Whether an LLM's answer keeps to the views, and takes nothing from the raw answer."""
        if not self._has_majority(answer):
            return False
        barred = content_words(raw_answer or "") - content_words(self._prompt) | _SHOP_TALK
        if (content_words(answer) & barred) - content_words(" ".join(self.responses)):
            return False
        if self._kind == "question":
            return True
        typical = np.median([self._similarities(response).mean() for response in self.responses])
        # Each response's own mean includes its perfect match with itself.
        count = len(self.responses)
        among_others = (typical * count - 1) / (count - 1) if count > 1 else SAME_MEANING["caption"]
        return bool(self._similarities(answer).mean() >= among_others - _SLACK)

    def embeddings(self, texts: Sequence[str]) -> Floats:
        if new := [text for text in dict.fromkeys(texts) if text not in self._vectors]:
            self._vectors.update(zip(new, self._embedder.embed(new), strict=True))
        return np.stack([self._vectors[text] for text in texts])

    def _has_majority(self, answer: str) -> bool:
        # Small views misread small print alike, so a majority is not enough for a number.
        confirmed = all(self.figures_read(answer) <= figures(each) for each in self.responses)
        return confirmed and 2 * sum(self.agreement(answer)) > len(self.responses)

    def _similarities(self, answer: str) -> Floats:
        vectors = self.embeddings([answer, *self.responses])
        return np.asarray(vectors[1:] @ vectors[0])
