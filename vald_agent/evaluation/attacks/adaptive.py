"""An attacker who knows the defence, all but its random draws (after Athalye et al. 2018)."""

from collections.abc import Iterator, Sequence

from PIL import Image
from torch import Tensor
from torchvision.transforms.v2 import InterpolationMode
from torchvision.transforms.v2.functional import gaussian_blur, rotate

from vald_agent.evaluation.attacks.budget import Search, straight_through, to_image, to_tensor
from vald_agent.evaluation.attacks.encoders import AttackEncoder, resize
from vald_agent.evaluation.attacks.evasive import probe_penalties
from vald_agent.evaluation.attacks.mf_ii import matching
from vald_agent.images.picture import Picture
from vald_agent.parts import Parts
from vald_agent.views import Views


def adaptive(
    image: Image.Image,
    *,
    target: Image.Image,
    encoders: Sequence[AttackEncoder],
    defence: Parts,
    search: Search,
) -> Image.Image:
    """Each step goes through a fresh view, and momentum averages the gradient over them.

    Where a picture can skip the views, the attack also fools the model directly and evades the
    probe.
    """
    random, config = search.random(), defence.config
    matches = [matching(target.resize(image.size), [encoder]) for encoder in encoders]

    def loss(pixels: Tensor) -> Iterator[Tensor]:
        views = Views(Picture.from_image(to_image(pixels)), config, int(random.integers(2**53)))
        index = int(random.integers(config.max_views))
        # Each term frees its graph, so each encoder needs the view retraced.
        for match in matches:
            yield from match(through_view(pixels, views, index))
            if not defence.always_use_views:
                yield from match(pixels)
        if not defence.always_use_views:
            yield from probe_penalties(pixels, defence, random)

    return search.minimise(loss, image)


def through_view(pixels: Tensor, views: Views, index: int) -> Tensor:
    """The real view, with the gradient of its geometry and blur, and none for JPEG or masks."""
    view = views[index]
    smooth = resize(pixels, views.reduced.height, views.reduced.width)
    if view.angle:
        smooth = rotate(smooth, view.angle, InterpolationMode.BILINEAR)
    if view.box:
        left, top, right, bottom = view.box
        smooth = smooth[:, top:bottom, left:right]
    if view.blur_sigma:
        smooth = gaussian_blur(smooth, 2 * round(2.4 * view.blur_sigma) + 1, view.blur_sigma)
    exact = to_tensor(view.picture.image)
    return straight_through(exact, resize(smooth, *exact.shape[1:]))
