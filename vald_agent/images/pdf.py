"""A PDF as pictures of its pages and their text. No form is set up, so no script can run."""

import hashlib
import io
import threading
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from typing import Any

from vald_agent.errors import ImageError, TooLarge
from vald_agent.images.picture import Picture

HEAD_BYTES = 1024
"""How far readers look for the start of a PDF."""

_PIXELS_PER_POINT = 150 / 72
_LONGEST_SIDE = 2000  # Claude takes no larger pictures when a request has many.
_MOST_CHARACTERS = 50_000  # On one page, which holds a fifth of that in the smallest print.
_lock = threading.Lock()  # PDFium is not thread-safe, even across documents.


@dataclass(frozen=True)
class Page:
    content: bytes = field(repr=False)
    """The whole file."""
    name: str
    number: int
    sha256: str
    scale: float
    pixels: int
    text: str = field(repr=False)

    def render(self) -> Picture:
        with _opened(self.content, self.name) as document:
            drawn = document[self.number - 1].render(self.scale, may_draw_forms=False)
            with closing(drawn):
                image = drawn.to_pil().convert("RGB")
        return Picture(image, self.sha256, lossy=True)


@dataclass(frozen=True)
class Pdf:
    pages: list[Page]


def is_pdf(content: bytes) -> bool:
    return b"%PDF-" in content[:HEAD_BYTES]


def read_pdf(content: bytes, name: str, *, max_pages: int, max_pixels: int) -> Pdf:
    """Draws nothing yet, so that only one page's pixels need be held at a time."""
    whole = hashlib.sha256(content).hexdigest()
    with _opened(content, name) as document:
        if len(document) > max_pages:
            raise TooLarge(
                f"{name} has {len(document)} pages; the limit is {max_pages}. "
                "Split it or raise max_pages."
            )
        pages = []
        for number in range(1, len(document) + 1):
            with closing(document[number - 1]) as page:
                where = f"{name}, page {number}"
                _refuse_huge_pictures(page, where, max_pixels)
                width, height = page.get_size()
                scale = min(_PIXELS_PER_POINT, (_LONGEST_SIDE - 1) / max(width, height))
                sha256 = hashlib.sha256(f"{whole}/{number}".encode()).hexdigest()
                pixels = round(width * height * scale**2)
                pages.append(
                    Page(content, where, number, sha256, scale, pixels, _text(page, where))
                )
    return Pdf(pages)


def write_pdf(pages: Iterable[Picture]) -> bytes:
    """Of JPEG pictures, each a page."""
    import pypdfium2

    buffer = io.BytesIO()
    with _lock, closing(pypdfium2.PdfDocument.new()) as document:
        for picture in pages:
            size = [side / _PIXELS_PER_POINT for side in picture.image.size]
            page, image = document.new_page(*size), pypdfium2.PdfImage.new(document)
            image.load_jpeg(io.BytesIO(picture.encoded[1]), inline=True)
            image.set_matrix(pypdfium2.PdfMatrix().scale(*size))
            page.insert_obj(image)
            page.gen_content()
        document.save(buffer)
    return buffer.getvalue()


@contextmanager
def _opened(content: bytes, name: str) -> Iterator[Any]:
    import pypdfium2

    try:
        with _lock, closing(pypdfium2.PdfDocument(content)) as document:
            yield document
    except pypdfium2.PdfiumError as error:
        if error.err_code in (pypdfium2.raw.FPDF_ERR_PASSWORD, pypdfium2.raw.FPDF_ERR_SECURITY):
            raise ImageError(f"{name} is an encrypted PDF. Save it without a password.") from None
        raise ImageError(f"{name} is a damaged or cut-off PDF.") from None


def _refuse_huge_pictures(page: Any, name: str, max_pixels: int) -> None:
    from pypdfium2.raw import FPDF_PAGEOBJ_IMAGE

    sizes = (image.get_px_size() for image in page.get_objects([FPDF_PAGEOBJ_IMAGE]))
    if (pixels := sum(width * height for width, height in sizes)) > max_pixels:
        raise TooLarge(
            f"{name} holds {pixels / 1e6:g} megapixels of pictures; the limit is "
            f"{max_pixels / 1e6:g}. Shrink them or raise max_pixels."
        )


def _text(page: Any, name: str) -> str:
    with closing(page.get_textpage()) as layer:
        if layer.count_chars() > _MOST_CHARACTERS:
            raise TooLarge(f"{name} has more than {_MOST_CHARACTERS} characters of text.")
        return str(layer.get_text_bounded()).replace("\r\n", "\n").strip()
