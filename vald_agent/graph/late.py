"""When a flagged picture itself is answered, and when that answer clears it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from vald_agent.consolidation.ballot import Ruling
from vald_agent.result import Score


class Evidence(NamedTuple):
    early: Sequence[Score]
    ruling: Ruling
    threshold: float | None


class LateRule(NamedTuple):
    asks: Callable[[Evidence], bool]
    needs_every_view: bool = False
    """Besides a calm divergence, each view must mean the same as the raw answer."""


def _borderline(evidence: Evidence) -> bool:
    early, ruling, threshold = evidence
    near = any(score.flagged for score in early) and all(score.clearable for score in early)
    return near and threshold is not None and ruling.chosen is not None


LATE_RULES = {
    "never": LateRule(lambda evidence: False),
    "borderline": LateRule(_borderline, needs_every_view=True),
    "always": LateRule(lambda evidence: True),
}
