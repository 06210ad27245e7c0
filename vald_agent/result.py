"""What a run reports. Plain data: no picture bytes, and nothing that cannot be serialised."""

from collections.abc import Iterable
from typing import Any, Literal, Self

from pydantic import AliasChoices, BaseModel, ConfigDict, Field

Verdict = Literal["clean", "unchecked", "repaired", "suspect"]
Stage = Literal["early", "late", "consolidation"]
Action = Literal["pass", "repair", "block", "review", "monitor", "allow", "drop"]
"""What is done with a picture."""

_BEST_TO_WORST: tuple[Verdict, ...] = ("clean", "unchecked", "repaired", "suspect")


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=_BEST_TO_WORST.index, default="unchecked")


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)

    def replace(self, **fields: Any) -> Self:
        return self.model_copy(update=fields)


class Score(Record):
    """One detector's reading. Higher is more suspicious."""

    name: str
    value: float
    threshold: float | None
    far_out: float | None = None
    """Past this, nothing but a person can clear the picture."""
    scale: float | None = None
    """The size at which the picture read worst, as a share of its own."""
    region: tuple[int, int, int, int] | None = None
    """Where it read worst: left, top, right and bottom, in the picture's own pixels."""

    @property
    def flagged(self) -> bool:
        # Written so that NaN flags, as a missing threshold does.
        return self.threshold is None or not self.value <= self.threshold

    @property
    def clearable(self) -> bool:
        return not self.flagged or (self.far_out is not None and self.value <= self.far_out)


class PictureCheck(Record):
    sha256: str
    page: int | None = None
    """Its number, if it is a page of a PDF."""
    verdict: Verdict
    scores: list[Score] = []
    action: Action = "pass"
    sent_as: str | None = None
    """The copy that stood in for the picture, if one did."""

    @property
    def flagged(self) -> bool:
        return self.verdict in ("repaired", "suspect")


class View(Record):
    transform: str
    response: str
    structured: Any = Field(None, validation_alias=AliasChoices("structured", "action"))
    """The tool calls or JSON document in the reply, if any."""
    finish_reason: str = "stop"
    supports_answer: bool = False


class Usage(Record):
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = 0.0
    """In US dollars, or None if some call's price is unknown."""

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            calls=self.calls + other.calls,
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            cost=None if self.cost is None or other.cost is None else self.cost + other.cost,
        )


class Result(Record):
    answer: str | None = None
    verdict: Verdict
    finish_reason: str = "stop"
    """`length` if the answer was cut off, and `content_filter` if it was refused."""
    stage: Stage = "early"
    explanation: str | None = None
    pictures: list[PictureCheck]
    views: list[View] = []
    late_score: Score | None = None
    consolidated_by: Literal["llm", "consensus"] | None = None
    raw_answer: str | None = None
    """What the model said about the flagged picture itself. Only with `evidence`."""
    timings: dict[str, float] = {}
    usage: Usage = Usage()
    preset: str
    models: dict[str, str]
    calibration: str | None = None
    prompt_version: str | None = None
    seed: int | None = None

    def for_strangers(self) -> Self:
        """Without what would tell an attacker how close they came."""
        return self.replace(
            pictures=[check.replace(scores=[], sent_as=None) for check in self.pictures],
            views=[],
            late_score=None,
            raw_answer=None,
            explanation=None,
            timings={},
            seed=None,
        )
