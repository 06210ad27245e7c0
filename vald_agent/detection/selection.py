"""Which detector guards a configuration, and on which thresholds."""

import logging
from collections.abc import Callable
from typing import NamedTuple, cast

from vald_agent.config import Config
from vald_agent.detection.calibration import (
    PROBE,
    Calibration,
    LateCalibration,
    Subject,
    shipped_calibrations,
)
from vald_agent.detection.early import Detector, Probe, ViewConsistency
from vald_agent.errors import ConfigError
from vald_agent.models.catalog import is_local
from vald_agent.models.protocols import Encoder, Model
from vald_agent.views import view_settings

logger = logging.getLogger("vald_agent")


class Selection(NamedTuple):
    calibration: Calibration | None
    late: LateCalibration | None = None
    lets_pictures_skip: bool = True
    """False when no threshold is known to hold for this model, so it answers from views."""


def select_calibration(config: Config) -> Selection:
    if config.early_detector == "none":
        return Selection(None)
    if config.calibration:
        return _supplied(config, Calibration.load(config.calibration))
    if shipped := _shipped(early_subject(config)):
        fits = shipped.late and shipped.late.subject == late_subject(config)
        return Selection(shipped, shipped.late if fits else None)
    logger.warning(
        "No calibration fits %s with these settings, so every picture is answered from views, "
        "which is safe but slower. To fix that, run `vald calibrate FOLDER` on clean pictures.",
        early_subject(config)["model"],
    )
    return Selection(_shipped(PROBE), lets_pictures_skip=False)


def has_own_calibration(config: Config) -> bool:
    return bool(config.calibration or _shipped(early_subject(config)))


def build_detector(calibration: Calibration, config: Config, vlm: Callable[[], Model]) -> Detector:
    subject, name = calibration.subject, calibration.fingerprint
    if subject["detector"] == "views":
        return ViewConsistency(name, cast(Encoder, vlm()), calibration, config.views)
    return Probe(name, calibration)


def early_subject(config: Config) -> Subject:
    if config.early_detector == "views" and is_local(config.vlm):
        own = {"detector": "views", "model": config.vlm, "tiling": config.tiling}
        return own | view_settings(config)
    return PROBE


def late_subject(config: Config) -> Subject:
    return {"vlm": config.vlm, "embedder": config.embedder} | view_settings(config)


def _shipped(subject: Subject) -> Calibration | None:
    return next((found for found in shipped_calibrations() if found.subject == subject), None)


def _supplied(config: Config, calibration: Calibration) -> Selection:
    late = None if config.late_detection == "never" else calibration.late
    outdated = []
    if calibration.is_outdated:
        outdated.append("an earlier probe, so the shipped thresholds stand in")
        calibration = _shipped(PROBE) or calibration
    if late and late.subject.get("restorer") != late_subject(config).get("restorer"):
        outdated.append("other views than this release makes, so late detection clears nothing")
        late = None
    if outdated:
        reasons = ", and for ".join(outdated)
        logger.warning(
            "%s was made for %s. Run `vald calibrate` again.", config.calibration, reasons
        )
    pairs = [(calibration.subject, early_subject(config))]
    if late:
        pairs.append((late.subject, late_subject(config)))
    for made, needed in pairs:
        for name, value in needed.items():
            if made.get(name) != value:
                raise ConfigError(
                    f"{config.calibration} was made with {name} {made.get(name)}, but this run "
                    f"has {value}. Run `vald calibrate` with this run's settings."
                )
    return Selection(calibration, late)
