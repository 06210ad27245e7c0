"""The pixmask package's default: 5 bits a channel, a 3×3 median, then JPEG."""

import numpy as np
from numpy.random import Generator
from PIL import Image
from torch import Tensor
from torch.nn.functional import pad

from vald_agent.errors import needs_extra
from vald_agent.evaluation.attacks.budget import straight_through, to_image, to_tensor
from vald_agent.evaluation.baselines.outcome import Outcome, Setting
from vald_agent.images.picture import Picture

_QUALITIES = (70, 85)


def pixmask(picture: Picture, setting: Setting) -> Outcome:
    copy = sanitised(picture.image, picture.random(setting.seed, stream=0))
    return Outcome(answer=setting.answers([Picture.from_image(copy)])[0], calls=1)


def sanitised(image: Image.Image, random: Generator) -> Image.Image:
    with needs_extra("dev"):
        from pixmask import sanitize
    # Drawn here, because the package's own draw takes no seed.
    quality = int(random.integers(*_QUALITIES, endpoint=True))
    return Image.fromarray(np.array(sanitize(np.array(image), jpeg_quality=(quality, quality))))


def through_pixmask(pixels: Tensor, random: Generator) -> Tensor:
    """Its real output, with the gradient of its median."""
    windows = pad(pixels, (1, 1, 1, 1), "replicate").unfold(1, 3, 1).unfold(2, 3, 1)
    exact = to_tensor(sanitised(to_image(pixels), random))
    return straight_through(exact, windows.flatten(3).median(3).values)
