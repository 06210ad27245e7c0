"""The paper's four transformations."""

import numpy as np
from numpy.random import Generator
from PIL import Image

from vald_agent.config import Config
from vald_agent.errors import ConfigError
from vald_agent.images.export import jpeg_copy
from vald_agent.images.picture import Picture
from vald_agent.views.geometry import random_box
from vald_agent.views.view import PictureView


def paper_view(image: Image.Image, config: Config, random: Generator, index: int) -> PictureView:
    repeat, turn = divmod(index, len(config.view_kinds))
    return VIEW_KINDS[config.view_kinds[turn]](image, config, random, repeat)


def check_view_kinds(config: Config) -> None:
    if unknown := set(config.view_kinds) - VIEW_KINDS.keys():
        raise ConfigError(f"There is no view called {min(unknown)}. Use {', '.join(VIEW_KINDS)}.")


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


VIEW_KINDS = {"crop": _crop, "mask": _mask, "jpeg": _jpeg, "blur": _blur}
