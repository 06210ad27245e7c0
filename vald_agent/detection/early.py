"""Early detectors: signals held against their calibrated thresholds."""

from dataclasses import dataclass
from typing import Protocol

from vald_agent.detection.aliasing import resize_gap
from vald_agent.detection.calibration import Calibration
from vald_agent.detection.consistency import VIEW_DISTANCE, view_distance
from vald_agent.detection.signals import read_probe
from vald_agent.models.protocols import Encoder, PatchEncoder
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
    encoder: PatchEncoder
    calibration: Calibration
    sees_models_resize: bool

    def scores(self, views: Views) -> list[Score]:
        thresholds = {name: limits.threshold for name, limits in self.calibration.limits.items()}
        scores = self.calibration.judge(read_probe(self.encoder, views, thresholds))
        if self.sees_models_resize:
            return scores
        return scores + resize_gap(views.picture.image, self.encoder.tiles(views.picture)[-1])


@dataclass(frozen=True)
class ViewConsistency:
    name: str
    encoder: Encoder
    calibration: Calibration
    count: int

    def scores(self, views: Views) -> list[Score]:
        distance = view_distance(self.encoder, views, self.count)
        return self.calibration.judge({VIEW_DISTANCE: distance})
