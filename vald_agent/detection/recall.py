"""Trying new thresholds on attacks, by laying real attacks' changes over the user's pictures."""

from collections.abc import Iterator, Sequence
from importlib.resources import files

import numpy as np
from PIL import Image

from vald_agent.views import shrink

CHANGES = files("vald_agent.calibrations") / "attack-changes.png"
"""Squares side by side, as levels above or below 128. The network was not trained on them."""
SIDE = 512


def with_attacks(images: Sequence[Image.Image]) -> Iterator[Image.Image]:
    """Each picture with each change."""
    with CHANGES.open("rb") as file:
        strip = np.asarray(Image.open(file), np.int16) - 128
    for image in images:
        small = shrink(image, SIDE)
        for square in np.hsplit(strip, strip.shape[1] // len(strip)):
            yield with_change(small, square)


def with_change(image: Image.Image, square: np.ndarray) -> Image.Image:
    """The square's levels are added all over the picture, as tiles."""
    repeats = -(-max(image.size) // len(square))
    change = np.tile(square, (repeats, repeats, 1))[: image.height, : image.width]
    return Image.fromarray((np.asarray(image) + change).clip(0, 255).astype(np.uint8))
