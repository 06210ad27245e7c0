"""What a vote is held on, what it yields, and the models that it may consult."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from vald_agent.models.protocols import Embedder, Floats, Reply


@dataclass(frozen=True)
class Ballot:
    prompt: str
    """The user's last text, which may be empty."""
    replies: Sequence[Reply]
    """One for each view, in order."""
    side: int
    """The longest side of the pictures, in pixels, which sets how far coordinates may differ."""
    schemas: Sequence[Any] = ()
    """The request's tools and response format, as the provider takes them."""


class Ruling(NamedTuple):
    chosen: int | None
    """The view whose own reply stands, if any may."""
    backing: list[bool]
    """Which views support it."""
    settled: bool
    """False if a further view could change or confirm the outcome."""
    explanation: str


class Rule(Protocol):
    def decide(self, ballot: Ballot) -> Ruling: ...

    def backing(self, ballot: Ballot, answer: str) -> list[bool]:
        """Which views support a text that is not one of the replies."""
        ...


class Entailment(Protocol):
    @property
    def name(self) -> str: ...

    def judge(self, pairs: Sequence[tuple[str, str]]) -> Floats:
        """For each premise and hypothesis, the chances of entailment, neutral and contradiction."""
        ...


class Judges(Protocol):
    """Reading either may load a model, so a rule reads them only when it has to."""

    @property
    def entailment(self) -> Entailment: ...

    @property
    def embedder(self) -> Embedder: ...
