"""Signed gradient descent inside an L∞ budget: the one place that enforces it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from vald_agent.errors import ConfigError

Loss = Callable[[Tensor], Iterator[Tensor]]
"""The terms to lower, given pixels. Each is differentiated as it comes, which bounds memory."""

_MOMENTUM = 0.9


@dataclass(frozen=True, kw_only=True)
class Search:
    budget: int = 16
    """The most that any channel of any pixel may change, out of 255."""
    steps: int = 20
    seed: int = 0
    progress: Callable[[range], Iterable[int]] = field(default=iter, compare=False, repr=False)

    def __post_init__(self) -> None:
        if not 1 <= self.budget <= 255 or self.steps < 1:
            raise ConfigError("An attack needs a budget from 1 to 255, and at least one step.")

    def random(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    def minimise(
        self, loss: Loss, image: Image.Image, *, start: Tensor | None = None, grey: bool = False
    ) -> Image.Image:
        """With `grey`, a pixel's three channels all change alike."""
        original = to_tensor(image)
        # The steps can cross the whole budget, however few they are.
        step = self.budget * max(1 / 8, 2 / self.steps) / 255
        pixels = self._project(original if start is None else original + start, original)
        velocity = torch.zeros_like(original)
        for _ in self.progress(range(self.steps)):
            pixels.requires_grad_()
            gradient = torch.zeros_like(original)
            for term in loss(pixels):
                gradient += torch.autograd.grad(term, pixels)[0]
            if grey:
                gradient = gradient.mean(dim=0).expand_as(gradient)
            velocity = _MOMENTUM * velocity + gradient / gradient.abs().mean().clamp_min(1e-20)
            pixels = self._project(pixels.detach() - step * velocity.sign(), original)
        return to_image(pixels)

    def add(self, change: Tensor, image: Image.Image) -> Image.Image:
        original = to_tensor(image)
        return to_image(self._project(original + change, original))

    def _project(self, pixels: Tensor, original: Tensor) -> Tensor:
        # The bounds are whole levels, so rounding to 8 bits cannot cross them.
        radius = self.budget / 255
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
