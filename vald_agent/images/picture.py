"""A decoded picture, shared by the detector and the model so that both see the same pixels."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from PIL import Image

from vald_agent.images.export import to_data_url


@dataclass(frozen=True, eq=False, repr=False)
class Picture:
    image: Image.Image
    sha256: str
    """Of the file, or of the pixels if there was no file."""
    file: bytes | None = None
    """The file, if its stored pixels are just what `image` holds."""
    lossy: bool = False

    @classmethod
    def from_image(cls, image: Image.Image) -> Self:
        return cls(image, hashlib.sha256(b"%dx%d" % image.size + image.tobytes()).hexdigest())

    @cached_property
    def data_url(self) -> str:
        """The checked pixels and nothing else, for a model in another process."""
        return to_data_url(self.image, self.file, lossy=self.lossy)

    def random(self, seed: int, stream: int) -> np.random.Generator:
        """Draws that depend on the seed and the content, never on the order of work."""
        return np.random.default_rng([stream, int(self.sha256[:16], 16), seed])

    def __repr__(self) -> str:
        return f"<picture {self.sha256}>"
