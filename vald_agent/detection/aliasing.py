"""A picture built to show something else once a careless resize samples its pixels.

A local model needs no such check, because the probe sees its resized picture. Another process
resizes in ways that we cannot see, so the usual sizes and sampling grids are all tried.
"""

from PIL import Image

from vald_agent.models.protocols import Pixels
from vald_agent.result import Score
from vald_agent.views.aliasing import THRESHOLD, sampling_gap

RESIZE_GAP = "resize_gap"


def resize_gap(image: Image.Image, tile: Pixels) -> list[Score]:
    """How far any sampled copy strays from `tile`, a proper resize. Empty for a small picture."""
    gap = sampling_gap(image, Image.fromarray(tile))
    return [] if gap is None else [Score(name=RESIZE_GAP, value=gap, threshold=THRESHOLD)]
