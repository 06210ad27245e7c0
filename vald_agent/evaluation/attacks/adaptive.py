"""An attacker who knows the defence, all but its random draws (after Athalye et al. 2018)."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from numpy.random import Generator
from PIL import Image
from torch import Tensor
from torchvision.transforms.v2.functional import gaussian_blur

from vald_agent.evaluation.attacks.budget import Search, straight_through, to_image, to_tensor
from vald_agent.evaluation.attacks.encoders import AttackEncoder, patch_grid, resize
from vald_agent.evaluation.attacks.evasive import Penalty
from vald_agent.evaluation.attacks.mf_ii import matching
from vald_agent.images.picture import Picture
from vald_agent.parts import Parts
from vald_agent.views import Fit, Views
from vald_agent.views.geometry import shrunk_size
from vald_agent.views.restorer import restore
from vald_agent.views.strength import GRAINS, PATCH_SIDE, SMOOTH_SHARE, roughness

Route = Callable[[Tensor, Generator], Tensor]
"""From the pixels sent to one draw of those that the model gets, with a gradient."""

_MARGIN = 1.1  # The restorer reads other patches.


def adaptive(
    image: Image.Image,
    *,
    target: Image.Image,
    encoders: Sequence[AttackEncoder],
    routes: Sequence[Route],
    penalties: Sequence[Penalty],
    search: Search,
) -> Image.Image:
    """Each step takes fresh draws, and momentum averages the gradient over them."""
    random = search.random()
    matches = [matching(target.resize(image.size), [encoder]) for encoder in encoders]

    def loss(pixels: Tensor) -> Iterator[Tensor]:
        # Each term frees its graph, so each encoder needs the route retraced.
        for match in matches:
            for route in routes:
                yield from match(route(pixels, random))
        for penalty in penalties:
            yield from penalty(pixels, random)

    return search.minimise(loss, image)


@dataclass(frozen=True)
class Routes:
    """The ways in which a picture reaches the model behind `defence`."""

    defence: Parts
    fit: Fit | None

    def taken(self, *, evading: bool) -> list[Route]:
        if self.defence.always_use_views or not evading:
            return [self.flagged]
        if self.defence.config.restore_passing:
            # Firm copies differ from light ones only in degree, so one gradient serves both.
            return [self.light]
        return [self.flagged, _untouched] if self.defence.detector else [_untouched]

    def light(self, pixels: Tensor, random: Generator) -> Tensor:
        return self._restored(pixels, "light", random)

    def flagged(self, pixels: Tensor, random: Generator) -> Tensor:
        config = self.defence.config
        if config.view_style == "restored":
            return self._restored(pixels, config.view_strength, random)
        views = Views(Picture.from_image(to_image(pixels)), config, int(random.integers(2**53)))
        return through_paper_view(pixels, views, int(random.integers(config.max_views)))

    def grain_penalty(self, pixels: Tensor, random: Generator) -> Iterator[Tensor]:
        """Keeps enough of the picture smooth that the restorer uses its least noise."""
        top, left = random.integers(PATCH_SIDE, size=2)
        patches = patch_grid(255 * self._as_restored(pixels)[:, top:, left:], PATCH_SIDE)
        ranked = roughness(patches.flatten(1, 2)).sort().values
        smoothest = ranked[: round(_MARGIN * SMOOTH_SHARE * len(ranked))]
        if (excess := (smoothest - GRAINS[0]).relu()).any():
            yield excess.mean()

    def _restored(self, pixels: Tensor, strength: str, random: Generator) -> Tensor:
        """The restorer itself, with its true gradient."""
        return restore(255 * self._as_restored(pixels)[None], strength, random)[0] / 255

    def _as_restored(self, pixels: Tensor) -> Tensor:
        """At the size that the restorer gets."""
        if self.fit:
            exact = to_tensor(self.fit(Picture(to_image(pixels), sha256="")))
            pixels = straight_through(exact, resize(pixels, *exact.shape[1:]))
        size = (pixels.shape[2], pixels.shape[1])
        if (shrunk := shrunk_size(size, self.defence.config.max_side)) != size:
            pixels = resize(pixels, shrunk[1], shrunk[0])
        return pixels


def through_paper_view(pixels: Tensor, views: Views, index: int) -> Tensor:
    """The real view, with the gradient of its geometry and blur, and none for JPEG or masks."""
    view = views[index]
    smooth = resize(pixels, views.reduced.height, views.reduced.width)
    if view.box:
        left, top, right, bottom = view.box
        smooth = smooth[:, top:bottom, left:right]
    if view.blur_sigma:
        smooth = gaussian_blur(smooth, 2 * round(2.4 * view.blur_sigma) + 1, view.blur_sigma)
    return straight_through(to_tensor(view.picture.image), smooth)


def _untouched(pixels: Tensor, random: Generator) -> Tensor:
    return pixels
