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
# A screenshot's copy is several times its size as PNG, and a whole request has a limit too.
_LOSSLESS_ALLOWANCE = 500_000


def most_bytes_for(file_bytes: int, *, lossy: bool) -> int:
    """What may be sent in place of a file of that length."""
    grown = max(int(_GROWTH * file_bytes), 0 if lossy else _LOSSLESS_ALLOWANCE)
    return min(grown, _PROVIDERS_LIMIT)


@dataclass(frozen=True, eq=False, repr=False)
class Picture:
    image: Image.Image
    sha256: str
    """Of the file, or of the pixels if there was no file."""
    file: bytes | None = None
    """The file, if its stored pixels are just what `image` holds."""
    lossy: bool = False
    most_bytes: int | None = None
    """What it and its copies should fit in, when they are encoded to be sent."""
    firm: bool = False
    """A firm restoration, whose own noise dwarfs rounding errors."""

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

    def with_image(self, image: Image.Image, *, firm: bool = False) -> Self:
        """A copy with other pixels, lossy or lossless like this one, and little larger to send."""
        most_bytes = self.most_bytes or _PROVIDERS_LIMIT
        return replace(self.from_image(image), lossy=self.lossy, most_bytes=most_bytes, firm=firm)

    def random(self, seed: int, stream: int) -> np.random.Generator:
        """Draws that depend on the seed and the content, never on the order of work."""
        return np.random.default_rng([stream, int(self.sha256[:16], 16), seed])

    def __repr__(self) -> str:
        return f"<picture {self.sha256}>"
