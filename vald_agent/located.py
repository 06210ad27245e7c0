"""What `Vald.locate` gives."""

from dataclasses import dataclass

from PIL import Image, ImageChops, ImageFilter

from vald_agent.result import Result

_MARK, _TINT = (230, 30, 60), 80


@dataclass(frozen=True)
class Located:
    image: Image.Image
    mask: Image.Image
    """Of the picture's size, and white where it was flagged."""
    result: Result

    @property
    def overlay(self) -> Image.Image:
        return marked(self.image, self.mask)


def marked(image: Image.Image, mask: Image.Image) -> Image.Image:
    """The picture with its flagged regions tinted and outlined. The mask may be of any size."""
    inside = mask.convert("L").resize(image.size)
    outline = ImageChops.subtract(inside, inside.filter(ImageFilter.MinFilter(5)))
    opacity = ImageChops.lighter(inside.point(lambda level: level * _TINT // 255), outline)
    return Image.composite(Image.new("RGB", image.size, _MARK), image, opacity)
