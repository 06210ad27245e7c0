"""The probe's signals. A new one is a function in a file of its own, and a line here."""

from collections.abc import Callable, Mapping

from numpy.random import Generator

from vald_agent.detection.drift import DRIFT, encoder_drift
from vald_agent.detection.noise import NOISE, noise_signal
from vald_agent.models.protocols import PatchEncoder, Pixels
from vald_agent.views import Views

Signal = Callable[[PatchEncoder, Pixels, Generator, float | None], float]
"""Scores one tile, higher for more suspicious. With no threshold, it reads for a calibration."""

SIGNALS: dict[str, Signal] = {
    DRIFT: encoder_drift,
    NOISE: noise_signal,
}


def read_probe(
    encoder: PatchEncoder, views: Views, thresholds: Mapping[str, float] | None = None
) -> dict[str, float]:
    """Each signal reports its worst tile."""
    tiles, random = encoder.tiles(views.picture), views.picture.random(views.seed, stream=0)
    return {
        name: max(signal(encoder, tile, random, (thresholds or {}).get(name)) for tile in tiles)
        for name, signal in SIGNALS.items()
    }
