"""Photos that come with scikit-image, so that trying the defence needs no files."""

from PIL import Image
from skimage import data

SAMPLES = ("astronaut", "cat", "coffee")


def sample(name: str) -> Image.Image:
    return Image.fromarray(getattr(data, name)())
