"""Which detector guards a configuration, and on which thresholds."""

import logging
from collections.abc import Callable
from typing import NamedTuple, cast

from vald_agent.config import Config
from vald_agent.detection import drift, noise
from vald_agent.detection.calibration import (
    Calibration,
    LateCalibration,
    Subject,
    shipped_calibrations,
)
from vald_agent.detection.early import Detector, Probe, ViewConsistency
from vald_agent.errors import ConfigError
from vald_agent.models.catalog import is_local, load_patch_encoder
from vald_agent.models.protocols import Encoder, Model, PatchEncoder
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
    # The stand-in sees one 512 px copy, which says nothing of a model's tiles.
    stand_in = None if config.tiling else _shipped(_probe_subject(config.detector_model, False))
    return Selection(stand_in, lets_pictures_skip=False)


def has_own_calibration(config: Config) -> bool:
    return bool(config.calibration or _shipped(early_subject(config)))


def build_detector(calibration: Calibration, config: Config, vlm: Callable[[], Model]) -> Detector:
    subject, name = calibration.subject, calibration.fingerprint
    if subject["detector"] == "views":
        return ViewConsistency(name, cast(Encoder, vlm()), calibration, config.views)
    own = subject["model"] == config.vlm
    return Probe(
        name if own else f"{name}-external", probe_encoder(subject, config), calibration, own
    )


def probe_encoder(subject: Subject, config: Config) -> PatchEncoder:
    return load_patch_encoder(subject["model"], subject["tiling"], subject["layers"], config)


def early_subject(config: Config) -> Subject:
    if not is_local(config.vlm):
        return _probe_subject(config.detector_model, tiling=False)
    if config.early_detector == "views":
        own = {"detector": "views", "model": config.vlm, "tiling": config.tiling}
        return own | view_settings(config)
    return _probe_subject(config.vlm, config.tiling)


def late_subject(config: Config) -> Subject:
    return {"vlm": config.vlm, "embedder": config.embedder} | view_settings(config)


def _probe_subject(model: str, tiling: bool) -> Subject:
    return {
        "detector": "probe",
        "model": model,
        "tiling": tiling,
        "layers": drift.LAYERS,
        "grid": drift.GRID,
        "jpeg_quality": drift.JPEG_QUALITY,
        "noise_net": noise.NET_VERSION,
    }


def _shipped(subject: Subject) -> Calibration | None:
    return next((found for found in shipped_calibrations() if found.subject == subject), None)


def _supplied(config: Config, calibration: Calibration) -> Selection:
    late = None if config.late_detection == "never" else calibration.late
    if late and late.subject.get("restorer") != late_subject(config).get("restorer"):
        logger.warning(
            "The late threshold in %s belongs to other views than this release makes, so late "
            "detection clears nothing. Run `vald calibrate` again.",
            config.calibration,
        )
        late = None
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
