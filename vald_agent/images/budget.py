"""What one request may decode, counted from its files' headers."""

import math
from dataclasses import dataclass

from vald_agent.errors import TooLarge
from vald_agent.images.decode import open_file, refuse_huge
from vald_agent.images.pdf import Pdf

_LEAST_PIXELS = 500_000  # Checking and restoring a tiny picture costs about as much as this many.


@dataclass
class Budget:
    max_pixels: int
    max_bytes: int
    pixels: int = 0
    largest: int = 0
    file_bytes: int = 0

    def spend(self, file: bytes | Pdf, name: str) -> int:
        """Gives the file's pixels."""
        if isinstance(file, Pdf):
            pixels, size = sum(page.pixels for page in file.pages), len(file.pages[0].content)
        else:
            header = open_file(file, name)
            refuse_huge(header, name, self.max_pixels)
            pixels, size = math.prod(header.size), len(file)
        counted = max(pixels, min(_LEAST_PIXELS, self.max_pixels))
        self.pixels, self.file_bytes = self.pixels + counted, self.file_bytes + size
        self.may_decode(counted)
        self.check(name)
        return pixels

    def may_decode(self, pixels: int) -> None:
        """A file that an earlier request paid for costs nothing, but still needs room."""
        self.largest = max(self.largest, pixels)

    def check(self, name: str) -> None:
        for spent, limit, unit, setting in (
            (self.pixels, self.max_pixels, "megapixels", "max_pixels"),
            (self.file_bytes, self.max_bytes, "MB", "max_bytes"),
        ):
            if spent > limit:
                raise TooLarge(
                    f"{name} takes this request to {spent / 1e6:.4g} {unit}; the limit is "
                    f"{limit / 1e6:g}. Send fewer or smaller pictures, or raise {setting}."
                )
