"""Copies of a picture that keep its content and disturb an attack."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from PIL import Image

from vald_agent.config import Config
from vald_agent.images.picture import Picture
from vald_agent.views.aliasing import without_hidden_picture
from vald_agent.views.geometry import random_box, shrink, shrunk_size
from vald_agent.views.paper import paper_view
from vald_agent.views.view import PictureView

__all__ = [
    "RESTORER_VERSION",
    "Fit",
    "PictureView",
    "Views",
    "random_box",
    "shrink",
    "view_settings",
]

Fit = Callable[[Picture], Image.Image]
"""Gives a picture as a model in this process reads it."""

RESTORER_VERSION = 2
"""Rises when the restorer's weights or steps change, since thresholds and caches depend on them."""

_FIRST_STREAM = 1  # Stream 0 is the probe's.
_LIGHT_STREAM = 2**31


class Views:
    """The light copy and the numbered views of one picture under one seed, each made once.

    With `fit`, restorations are for that one model, and have the size that it reads.
    """

    def __init__(self, picture: Picture, config: Config, seed: int, fit: Fit | None = None) -> None:
        self.picture, self.seed, self._config, self._fit = picture, seed, config, fit
        self._made: dict[int, PictureView] = {}
        self._light: PictureView | None = None

    @cached_property
    def reduced(self) -> Image.Image:
        """Applied to a large photo, a paper view would vanish when the model shrinks it."""
        return shrink(self.picture.image, self._config.view_size)

    @cached_property
    def _unhidden(self) -> Image.Image:
        return without_hidden_picture(self.picture.image)

    @property
    def light(self) -> PictureView:
        # Not a cached_property: on Python 3.11 those share one lock between all instances.
        if self._light is None:
            self._light = self._restored("light", _LIGHT_STREAM)
        return self._light

    def __getitem__(self, index: int) -> PictureView:
        if index not in self._made:
            config, stream = self._config, _FIRST_STREAM + index
            if config.view_style == "paper":
                random = self.picture.random(self.seed, stream)
                self._made[index] = paper_view(self.reduced, config, random, index)
            else:
                self._made[index] = self._restored(config.view_strength, stream)
        return self._made[index]

    def _restored(self, strength: str, stream: int) -> PictureView:
        from vald_agent.views.restorer import restore_image

        image = self._fit(self.picture) if self._fit else self.picture.image
        size, name = shrunk_size(image.size, self._config.max_side), f"{strength} restoration"
        if size != image.size:
            name += f", shrunk to {size[0]}x{size[1]}"
        elif size != self.picture.image.size:
            name += f", at the model's {size[0]}x{size[1]}"
        # The probe flags such a picture, so a light copy need not spend time looking for one.
        if not self._fit and strength != "light" and self._unhidden is not image:
            image, name = self._unhidden, f"{name}, without its finest detail"
        restored = restore_image(image, size, strength, self.picture.random(self.seed, stream))
        return PictureView(name, self.picture.with_image(restored, firm=strength != "light"))


def view_settings(config: Config) -> dict[str, Any]:
    """The settings that shape the first round of views, and so any threshold set on them."""
    if config.view_style == "paper":
        own = {"view_size", "view_kinds", "crop_share", "mask_share", "jpeg_quality", "blur_kernel"}
        return config.model_dump(mode="json", include={"view_style", "views", *own})
    settings = config.model_dump(mode="json", include={"view_style", "views", "view_strength"})
    return settings | {"restorer": RESTORER_VERSION}
