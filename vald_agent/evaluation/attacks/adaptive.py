"""An attacker who knows the defence, all but its random draws (after Athalye et al. 2018)."""

from collections.abc import Iterator, Sequence
from typing import cast

import torch
from numpy.random import Generator
from PIL import Image
from torch import Tensor
from torchvision.transforms.v2 import InterpolationMode
from torchvision.transforms.v2.functional import gaussian_blur, rotate

from vald_agent.detection import drift
from vald_agent.detection.early import Probe
from vald_agent.evaluation.attacks.budget import Search, straight_through, to_image, to_tensor
from vald_agent.evaluation.attacks.encoders import AttackEncoder, feature_distance, resize
from vald_agent.images.export import jpeg_copy
from vald_agent.images.picture import Picture
from vald_agent.models.patch_encoder import LocalPatchEncoder
from vald_agent.parts import Parts
from vald_agent.views import Views

_SAFE_DRIFT = 0.8  # Of the threshold, leaving room for the probe's own noise.


def adaptive(
    image: Image.Image,
    *,
    target: Image.Image,
    encoders: Sequence[AttackEncoder],
    defence: Parts,
    search: Search,
) -> Image.Image:
    """Each step goes through a fresh view, and momentum averages the gradient over them.

    Where a picture can skip the views, the attack also fools the model directly and hides from
    the probe: from its colour floor by staying grey, and from its drift by a penalty.
    """
    random, config = search.random(), defence.config
    goals = [encoder.features(to_tensor(target.resize(image.size))) for encoder in encoders]
    can_skip = not defence.always_use_views
    probe = defence.detector if can_skip and isinstance(defence.detector, Probe) else None

    def loss(pixels: Tensor) -> Iterator[Tensor]:
        views = Views(Picture.from_image(to_image(pixels)), config, int(random.integers(2**53)))
        index = int(random.integers(config.views))
        for encoder, goal in zip(encoders, goals, strict=True):
            yield feature_distance(encoder.features(through_view(pixels, views, index)), goal)
            if can_skip:
                yield feature_distance(encoder.features(pixels), goal)
        if probe:
            ceiling = _SAFE_DRIFT * probe.calibration.limits[drift.DRIFT].threshold
            yield (probe_drift(pixels, views.picture, probe, random) / ceiling - 1).relu()

    return search.minimise(loss, image, grey=probe is not None)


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


def probe_drift(pixels: Tensor, picture: Picture, probe: Probe, random: Generator) -> Tensor:
    encoder = cast(LocalPatchEncoder, probe.encoder)
    tile, size = Image.fromarray(encoder.tiles(picture)[-1]), encoder.patch_size
    grid = (tile.height // size, tile.width // size)
    places = torch.tensor(drift.draw_places(grid, random))
    # The JPEG copy is held still: an identity gradient there would cancel the original's.
    copies = torch.stack(
        [
            straight_through(to_tensor(tile), resize(pixels, tile.height, tile.width)),
            to_tensor(jpeg_copy(tile, drift.JPEG_QUALITY)),
        ]
    )
    cells = copies.unfold(2, size, size).unfold(3, size, size)
    patches = cells[:, :, places[:, 0], places[:, 1]].transpose(1, 2)
    return torch.as_tensor(drift.shared_shift(encoder.run_layers(patches, places, grid))).cpu()
