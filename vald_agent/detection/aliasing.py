"""The probe's signal for a picture that shows something else once it is shrunk carelessly."""

from numpy.random import Generator
from PIL import Image

from vald_agent.result import Score
from vald_agent.views.aliasing import THRESHOLD, find_grid

HIDDEN = "hidden_picture"


def hidden_picture(image: Image.Image, random: Generator, threshold: float | None) -> Score | None:
    """Nearly every clean picture scores 0, so the threshold is fixed."""
    if grid := find_grid(image):
        strength, _, box = grid
        return Score(name=HIDDEN, value=strength, threshold=THRESHOLD, scale=1, region=box)
    return None
