"""One copy of a picture, and how it was made."""

from typing import NamedTuple

from vald_agent.images.picture import Picture
from vald_agent.views.geometry import Box


class PictureView(NamedTuple):
    transform: str
    picture: Picture
    # The steps of a paper view that have a gradient. The adaptive attack retraces them.
    box: Box | None = None
    blur_sigma: float = 0
