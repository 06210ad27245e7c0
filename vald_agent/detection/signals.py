"""The probe's signals. A new one is a function in a file of its own, and a line here."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from numpy.random import Generator
from PIL import Image
from scipy.special import logit

from vald_agent.detection.aliasing import HIDDEN, hidden_picture
from vald_agent.detection.noise import NOISE, attack_noise
from vald_agent.detection.outliers import Fence
from vald_agent.result import Score
from vald_agent.views import Views


class Signal(NamedTuple):
    read: Callable[[Image.Image, Generator, float | None], Score | None]
    """Given its calibrated threshold, if there is one yet. None where it does not apply."""
    meaning: str
    """For the report."""
    calibrated: bool = True
    """If not, its score brings a fixed threshold."""
    fence: Fence = Fence()
    """For telling the attacked pictures in a calibration sample."""


SIGNALS = {
    NOISE: Signal(
        attack_noise,
        "How much the worst region looks like noise that was computed to mislead a model, "
        "rather than grain, texture or print.",
        # Below the first no picture looks attacked, however even the others are. Above the second
        # it does, however varied they are.
        fence=Fence(logit, least=-1, most=2),
    ),
    HIDDEN: Signal(
        hidden_picture,
        "How far odd pixels keep to a regular grid, as they do in a picture that shows "
        "something else once it is shrunk.",
        calibrated=False,
    ),
}
CALIBRATED = {name: signal for name, signal in SIGNALS.items() if signal.calibrated}


def read_probe(
    views: Views, thresholds: Mapping[str, float], signals: Mapping[str, Signal] = SIGNALS
) -> list[Score]:
    image, random = views.picture.image, views.picture.random(views.seed, stream=0)
    scores = (signal.read(image, random, thresholds.get(name)) for name, signal in signals.items())
    return [score for score in scores if score]
