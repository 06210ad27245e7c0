"""Signed gradient descent inside an L∞ budget: the one place that enforces it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from zlib import crc32

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from vald_agent.models.attention import AttentionByHead
from vald_agent.views import random_box

Loss = Callable[[Tensor], Iterator[Tensor]]
"""The terms to lower, given pixels. Each pulls equally hard, whatever its scale.

They are differentiated one at a time, which bounds memory.
"""

_MOMENTUM = 0.8
_LAST_STEP = 1 / 8  # Of the budget.


@dataclass(frozen=True, kw_only=True)
class Search:
    budget: int = 16
    """The most that any channel of any pixel may change, out of 255."""
    steps: int = 20
    grey: bool = False
    """A pixel's three channels all change alike."""
    area: float = 1
    """The share of the picture that may change: one rectangle, placed by the seed."""
    seed: int = 0
    earlier: Image.Image | None = None
    """An earlier search's result, which this one carries on from."""
    progress: Callable[[range], Iterable[int]] = field(default=iter, compare=False, repr=False)

    def random(self) -> np.random.Generator:
        """A search that carries on must not meet the same crops and views again."""
        return np.random.default_rng(
            [self.seed, crc32(self.earlier.tobytes() if self.earlier else b"")]
        )

    def minimise(self, loss: Loss, image: Image.Image, start: Tensor | None = None) -> Image.Image:
        original, radius = to_tensor(image), self._radius(image)
        # The fewer the steps, the longer the first ones, so that they still cross the budget.
        first = np.clip(4 / self.steps, 1 / 4, 1 / 2)
        if self.earlier:
            first, start = _LAST_STEP, to_tensor(self.earlier) - original
        lengths = np.linspace(first, _LAST_STEP, self.steps) * self.budget / 255
        pixels = original if start is None else _project(original + start, original, radius)
        velocity = torch.zeros_like(original)
        for step in self.progress(range(self.steps)):
            pixels = pixels.detach().requires_grad_()
            gradient = torch.zeros_like(original)
            with AttentionByHead():
                for term in loss(pixels):
                    gradient += _unit(torch.autograd.grad(term, pixels)[0])
            if self.grey:
                gradient = gradient.mean(dim=0).expand_as(gradient)
            velocity = _MOMENTUM * velocity + _unit(gradient)
            pixels = _project(pixels.detach() - lengths[step] * velocity.sign(), original, radius)
        return to_image(pixels)

    def add(self, change: Tensor, image: Image.Image) -> Image.Image:
        original = to_tensor(image)
        return to_image(_project(original + change, original, self._radius(image)))

    def noise_shape(self, image: Image.Image) -> tuple[int, int, int]:
        return 1 if self.grey else 3, image.height, image.width

    def _radius(self, image: Image.Image) -> Tensor:
        left, top, right, bottom = random_box(
            image.size, self.area**0.5, np.random.default_rng(self.seed)
        )
        radius = torch.zeros(image.height, image.width)
        radius[top:bottom, left:right] = self.budget / 255
        return radius


def _unit(gradient: Tensor) -> Tensor:
    return gradient / gradient.abs().mean().clamp_min(1e-20)


def _project(pixels: Tensor, original: Tensor, radius: Tensor) -> Tensor:
    # The bounds are whole levels, so rounding to 8 bits cannot cross them.
    return pixels.clamp(original - radius, original + radius).clamp(0, 1)


def to_tensor(image: Image.Image) -> Tensor:
    """RGB × height × width, from 0 to 1."""
    return torch.tensor(np.asarray(image)).permute(2, 0, 1) / 255


def to_image(pixels: Tensor) -> Image.Image:
    levels = (pixels.detach() * 255).round().clamp(0, 255).to(torch.uint8)
    return Image.fromarray(levels.permute(1, 2, 0).cpu().numpy())


def straight_through(exact: Tensor, smooth: Tensor) -> Tensor:
    """Has the value of `exact` and the gradient of `smooth`."""
    return smooth + (exact - smooth).detach()
