"""A decoded picture, shared by the detector and the model so that both see the same pixels."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from PIL import Image

from vald_agent.images.export import to_data_url, to_file

_GROWTH = 1.25
_PROVIDERS_LIMIT = 3_700_000  # 5 MB as base64.


@dataclass(frozen=True, eq=False, repr=False)
class Picture:
    image: Image.Image
    sha256: str
    """Of the file, or of the pixels if there was no file."""
    file: bytes | None = None
    """The file, if its stored pixels are just what `image` holds."""
    lossy: bool = False
    file_bytes: int = 0
    """The length of the file, in whatever format it came."""
    most_bytes: int | None = None
    """What a copy should fit in when it is sent."""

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
        """A copy with other pixels, lossy or lossless like this one, and not much larger to send."""
        most_bytes = _PROVIDERS_LIMIT
        if self.lossy and self.file_bytes:
            most_bytes = min(int(_GROWTH * self.file_bytes), most_bytes)
        return replace(self.from_image(image), lossy=self.lossy, most_bytes=most_bytes)

    def random(self, seed: int, stream: int) -> np.random.Generator:
        """Draws that depend on the seed and the content, never on the order of work."""
        return np.random.default_rng([stream, int(self.sha256[:16], 16), seed])

    def __repr__(self) -> str:
        return f"<picture {self.sha256}>"
