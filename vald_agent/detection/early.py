"""Early detectors: signals held against their calibrated thresholds."""

from dataclasses import dataclass
from typing import Protocol

from vald_agent.detection.aliasing import resize_gap
from vald_agent.detection.calibration import Calibration
from vald_agent.detection.consistency import VIEW_DISTANCE, view_distance
from vald_agent.detection.drift import CALIBRATION_DRAWS, DRIFT, encoder_drift
from vald_agent.detection.noise import NOISE, attack_noise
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


def read_probe(
    encoder: PatchEncoder, views: Views, drift_threshold: float | None = None
) -> dict[str, float]:
    """Each signal reports its worst tile. With no threshold, the reading is one for calibration."""
    tiles, random = encoder.tiles(views.picture), views.picture.random(views.seed, stream=0)
    # A threshold set on one lucky draw would flag more than it promised.
    draws = 1 if drift_threshold else CALIBRATION_DRAWS
    return {
        DRIFT: max(encoder_drift(encoder, tile, random, drift_threshold) for tile in tiles),
        NOISE: max(attack_noise(tile, random) for tile in tiles * draws),
    }


@dataclass(frozen=True)
class Probe:
    name: str
    encoder: PatchEncoder
    calibration: Calibration
    sees_models_resize: bool

    def scores(self, views: Views) -> list[Score]:
        signals = read_probe(self.encoder, views, self.calibration.limits[DRIFT].threshold)
        scores = self.calibration.judge(signals)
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
