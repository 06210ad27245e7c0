"""What `Vald.restore` gives."""

from dataclasses import dataclass

from PIL import Image

from vald_agent.errors import ImageError
from vald_agent.images.pdf import write_pdf
from vald_agent.images.picture import Picture
from vald_agent.result import Result


@dataclass(frozen=True)
class Restored:
    pictures: list[Picture]
    """The copy, or one for each page of a PDF."""
    result: Result

    @property
    def picture(self) -> Picture:
        if len(self.pictures) > 1:
            raise ImageError(f"This PDF has {len(self.pictures)} pages. Use `images`.")
        return self.pictures[0]

    @property
    def image(self) -> Image.Image:
        return self.picture.image

    @property
    def images(self) -> list[Image.Image]:
        return [picture.image for picture in self.pictures]

    @property
    def encoded(self) -> tuple[str, bytes]:
        """A MIME type and a file. A PDF gives a PDF that holds only the restored pages."""
        if self.result.pictures[0].page:
            return "application/pdf", write_pdf(self.pictures)
        return self.picture.encoded
