"""Transformed copies of a picture, which keep its content and disturb an attack."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from PIL import Image

from vald_agent.config import Config
from vald_agent.images.export import jpeg_copy
from vald_agent.images.picture import Picture

_FIRST_STREAM = 1  # Stream 0 is the probe's.
_SMALLEST_VIEW = 160  # Shrinking further costs more content than it removes noise.

Box = tuple[int, int, int, int]


class PictureView(NamedTuple):
    transform: str
    picture: Picture
    # The steps that have a gradient, in their order. The adaptive attack retraces them.
    angle: float = 0
    box: Box | None = None
    blur_sigma: float = 0


class Views:
    """The numbered views of one picture under one seed, each made once."""

    def __init__(self, picture: Picture, config: Config, seed: int) -> None:
        self.picture, self.seed, self._config = picture, seed, config
        self._made: dict[int, PictureView] = {}

    @cached_property
    def reduced(self) -> Image.Image:
        """Applied to a large photo, a transformation would vanish when the model shrinks it."""
        return shrink(self.picture.image, self._config.view_size)

    def __getitem__(self, index: int) -> PictureView:
        if index not in self._made:
            config = self._config
            cycle = config.view_kinds if config.view_style == "paper" else ("composed",)
            repeat, turn = divmod(index, len(cycle))
            random = self.picture.random(self.seed, _FIRST_STREAM + index)
            self._made[index] = _TRANSFORMS[cycle[turn]](self.reduced, config, random, repeat)
        return self._made[index]


def view_settings(config: Config) -> dict[str, Any]:
    """The settings that shape the first round of views, and so any threshold set on them."""
    own = {
        "paper": {"view_kinds", "crop_share", "mask_share", "jpeg_quality", "blur_kernel"},
        "composed": {"view_crop", "view_rotation", "view_scale", "view_quality"},
    }[config.view_style]
    return config.model_dump(mode="json", include={"view_style", "views", "view_size", *own})


def shrink(image: Image.Image, longest: int) -> Image.Image:
    scale = longest / max(image.size)
    return (
        image.resize(_scaled(image.size, scale), Image.Resampling.LANCZOS) if scale < 1 else image
    )


def random_box(size: tuple[int, int], share: float, random: Generator) -> Box:
    """Keeps `share` of each side."""
    width, height = _scaled(size, share)
    left, top = random.integers(0, (size[0] - width, size[1] - height), endpoint=True).tolist()
    return left, top, left + width, top + height


def _crop(image: Image.Image, config: Config, random: Generator, repeat: int) -> PictureView:
    box = random_box(image.size, config.crop_share, random)
    return PictureView(
        f"crop {config.crop_share:.0%}", Picture.from_image(image.crop(box)), box=box
    )


def _mask(image: Image.Image, config: Config, random: Generator, repeat: int) -> PictureView:
    pixels = np.array(image)
    count = image.width * image.height
    pixels.reshape(count, 3)[random.choice(count, round(count * config.mask_share), False)] = 0
    return PictureView(f"mask {config.mask_share:.0%}", Picture.from_image(Image.fromarray(pixels)))


def _jpeg(image: Image.Image, config: Config, random: Generator, repeat: int) -> PictureView:
    # JPEG and blur draw nothing, so their repeats are varied to keep every view different.
    step = 2 if config.jpeg_quality <= 50 else -2
    quality = int(np.clip(config.jpeg_quality + step * repeat, 1, 100))
    return PictureView(f"JPEG {quality}", Picture.from_image(jpeg_copy(image, quality)))


def _blur(image: Image.Image, config: Config, random: Generator, repeat: int) -> PictureView:
    from scipy.ndimage import gaussian_filter

    radius = config.blur_kernel // 2
    sigma = (0.3 * radius + 0.5) * (1 + 0.1 * repeat)  # The usual sigma for a kernel's size.
    blurred = gaussian_filter(np.asarray(image, np.float32), sigma, radius=radius, axes=(0, 1))
    picture = Picture.from_image(Image.fromarray(blurred.round().astype(np.uint8)))
    return PictureView(f"blur {config.blur_kernel}, sigma {sigma:.2f}", picture, blur_sigma=sigma)


def _composed(image: Image.Image, config: Config, random: Generator, repeat: int) -> PictureView:
    share, scale = random.uniform(*config.view_crop), random.uniform(*config.view_scale)
    if repeat == config.views:  # One view after the first round stays sharp enough to read print.
        scale = 1
    angle = random.uniform(-1, 1) * config.view_rotation if random.random() < 0.5 else 0.0
    quality = int(random.integers(*config.view_quality, endpoint=True))
    box = random_box(image.size, share, random)
    image = image.rotate(angle, Image.Resampling.BILINEAR).crop(box)
    image = shrink(image, max(round(max(image.size) * scale), _SMALLEST_VIEW))
    name = f"rotate {angle:.1f}°, crop {share:.0%}, {max(image.size)} px, JPEG {quality}"
    return PictureView(name, Picture.from_image(jpeg_copy(image, quality)), angle, box)


def _scaled(size: tuple[int, int], scale: float) -> tuple[int, int]:
    return max(round(size[0] * scale), 1), max(round(size[1] * scale), 1)


_TRANSFORMS = {"crop": _crop, "mask": _mask, "jpeg": _jpeg, "blur": _blur, "composed": _composed}
