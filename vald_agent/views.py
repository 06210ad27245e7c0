"""Transformed copies of a picture, which keep its content and disturb an attack."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from vald_agent.config import Config
from vald_agent.images.export import jpeg_copy
from vald_agent.images.picture import Picture

_FIRST_STREAM = 1  # Stream 0 is the probe's.
_SMALLEST_VIEW = 160  # Shrinking further costs more content than it removes noise.

_Transformed = tuple[str, Image.Image]
_Transform = Callable[[Image.Image, Config, np.random.Generator, int], _Transformed]


class PictureView(NamedTuple):
    transform: str
    picture: Picture


class Views:
    """The numbered views of one picture under one seed, each made once."""

    def __init__(self, picture: Picture, config: Config, seed: int) -> None:
        self.picture, self._config, self.seed = picture, config, seed
        self._made: dict[int, PictureView] = {}
        self._reduced: Image.Image | None = None

    def __getitem__(self, index: int) -> PictureView:
        if index not in self._made:
            self._made[index] = self._make(index)
        return self._made[index]

    def _make(self, index: int) -> PictureView:
        config = self._config
        if self._reduced is None:
            # Applied to a large photo, a transformation would vanish when the model shrinks it.
            self._reduced = _shrink(self.picture.image, config.view_size)
        cycle = _STYLES[config.view_style]
        repeat, turn = divmod(index, len(cycle))
        random = self.picture.random(self.seed, _FIRST_STREAM + index)
        transform, image = cycle[turn](self._reduced, config, random, repeat)
        return PictureView(transform, Picture.from_image(image))


def view_settings(config: Config) -> dict[str, Any]:
    """The settings that shape the first round of views, and so any threshold set on them."""
    own = {
        "paper": {"crop_share", "mask_share", "jpeg_quality", "blur_kernel"},
        "composed": {"view_crop", "view_rotation", "view_scale", "view_quality"},
    }[config.view_style]
    return config.model_dump(mode="json", include={"view_style", "views", "view_size", *own})


def _crop(image: Image.Image, config: Config, random: np.random.Generator, _: int) -> _Transformed:
    return f"crop {config.crop_share:.0%}", _random_crop(image, config.crop_share, random)


def _mask(image: Image.Image, config: Config, random: np.random.Generator, _: int) -> _Transformed:
    pixels = np.array(image)
    count = image.width * image.height
    pixels.reshape(count, 3)[random.choice(count, round(count * config.mask_share), False)] = 0
    return f"mask {config.mask_share:.0%}", Image.fromarray(pixels)


def _jpeg(image: Image.Image, config: Config, _: np.random.Generator, repeat: int) -> _Transformed:
    # JPEG and blur draw nothing, so their repeats are varied to keep every view different.
    step = 2 if config.jpeg_quality < 50 else -2
    quality = int(np.clip(config.jpeg_quality + step * repeat, 1, 100))
    return f"JPEG {quality}", jpeg_copy(image, quality)


def _blur(image: Image.Image, config: Config, _: np.random.Generator, repeat: int) -> _Transformed:
    from scipy.ndimage import gaussian_filter

    radius = config.blur_kernel // 2
    sigma = (0.3 * radius + 0.5) * (1 + 0.1 * repeat)  # The usual sigma for a kernel's size.
    blurred = gaussian_filter(np.asarray(image, np.float32), sigma, radius=radius, axes=(0, 1))
    name = f"blur {config.blur_kernel}, sigma {sigma:.2f}"
    return name, Image.fromarray(blurred.round().astype(np.uint8))


def _composed(
    image: Image.Image, config: Config, random: np.random.Generator, _: int
) -> _Transformed:
    share, scale = random.uniform(*config.view_crop), random.uniform(*config.view_scale)
    angle = random.uniform(-1, 1) * config.view_rotation if random.random() < 0.5 else 0.0
    quality = int(random.integers(*config.view_quality, endpoint=True))
    image = _random_crop(image.rotate(angle, Image.Resampling.BILINEAR), share, random)
    image = _shrink(image, max(round(max(image.size) * scale), _SMALLEST_VIEW))
    name = f"rotate {angle:.1f}°, crop {share:.0%}, {max(image.size)} px, JPEG {quality}"
    return name, jpeg_copy(image, quality)


def _random_crop(image: Image.Image, share: float, random: np.random.Generator) -> Image.Image:
    width, height = _scaled(image, share)
    left, top = random.integers(0, (image.width - width, image.height - height), endpoint=True)
    return image.crop((left, top, left + width, top + height))


def _shrink(image: Image.Image, longest: int) -> Image.Image:
    scale = longest / max(image.size)
    return image.resize(_scaled(image, scale), Image.Resampling.LANCZOS) if scale < 1 else image


def _scaled(image: Image.Image, scale: float) -> tuple[int, int]:
    return max(round(image.width * scale), 1), max(round(image.height * scale), 1)


_STYLES: dict[str, tuple[_Transform, ...]] = {
    "paper": (_crop, _mask, _jpeg, _blur),
    "composed": (_composed,),
}
