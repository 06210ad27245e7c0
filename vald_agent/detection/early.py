"""Early detectors: signals held against their calibrated thresholds."""

from dataclasses import dataclass
from typing import Protocol

from vald_agent.detection.calibration import Calibration
from vald_agent.detection.consistency import VIEW_DISTANCE, view_distance
from vald_agent.detection.signals import read_probe
from vald_agent.models.protocols import Encoder
from vald_agent.result import Score
from vald_agent.views import Views


class Detector(Protocol):
    @property
    def name(self) -> str:
        """Changes whenever the same picture could get another verdict."""
        ...

    def scores(self, views: Views) -> list[Score]:
        """Any flagged score flags `views.picture`."""
        ...


@dataclass(frozen=True)
class Probe:
    name: str
    calibration: Calibration

    def scores(self, views: Views) -> list[Score]:
        thresholds = {name: limits.threshold for name, limits in self.calibration.limits.items()}
        return [self.calibration.judge(score) for score in read_probe(views, thresholds)]


@dataclass(frozen=True)
class ViewConsistency:
    name: str
    encoder: Encoder
    calibration: Calibration
    count: int

    def scores(self, views: Views) -> list[Score]:
        distance = view_distance(self.encoder, views, self.count)
        return [self.calibration.judge(Score(name=VIEW_DISTANCE, value=distance, threshold=None))]
