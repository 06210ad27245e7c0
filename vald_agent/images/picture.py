"""A decoded picture, shared by the detector and the model so that both see the same pixels."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from PIL import Image

from vald_agent.images.export import to_data_url, to_file

_GROWTH = 1.25


@dataclass(frozen=True, eq=False, repr=False)
class Picture:
    image: Image.Image
    sha256: str
    """Of the file, or of the pixels if there was no file."""
    file: bytes | None = None
    """The file, if its stored pixels are just what `image` holds."""
    lossy: bool = False
    most_bytes: int | None = None
    """What a lossy picture's JPEG should fit in."""

    @classmethod
    def from_image(cls, image: Image.Image) -> Self:
        return cls(image, hashlib.sha256(b"%dx%d" % image.size + image.tobytes()).hexdigest())

    @cached_property
    def encoded(self) -> tuple[str, bytes]:
        """A MIME type and a file with the checked pixels and nothing else."""
        return to_file(self.image, self.file, lossy=self.lossy, most_bytes=self.most_bytes)

    @cached_property
    def data_url(self) -> str:
        return to_data_url(*self.encoded)

    def with_image(self, image: Image.Image) -> Self:
        """A copy with other pixels, which travels in the same format and about as many bytes."""
        most_bytes = len(self.file) * _GROWTH if self.file else image.width * image.height / 2
        return replace(self.from_image(image), lossy=self.lossy, most_bytes=int(most_bytes))

    def random(self, seed: int, stream: int) -> np.random.Generator:
        """Draws that depend on the seed and the content, never on the order of work."""
        return np.random.default_rng([stream, int(self.sha256[:16], 16), seed])

    def __repr__(self) -> str:
        return f"<picture {self.sha256}>"
