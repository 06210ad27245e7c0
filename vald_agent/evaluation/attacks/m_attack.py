"""M-Attack (Li et al. 2025): match features between random crops of picture and target."""

from collections.abc import Iterator, Sequence

from PIL import Image
from torch import Tensor

from vald_agent.evaluation.attacks.budget import Search, to_tensor
from vald_agent.evaluation.attacks.encoders import AttackEncoder, feature_distance
from vald_agent.views import random_box

CROP_AREA = (0.5, 0.9)


def m_attack(
    image: Image.Image, *, target: Image.Image, encoders: Sequence[AttackEncoder], search: Search
) -> Image.Image:
    random, decoy = search.random(), to_tensor(target.resize(image.size))

    def crop() -> tuple[slice, slice, slice]:
        left, top, right, bottom = random_box(image.size, random.uniform(*CROP_AREA) ** 0.5, random)
        return slice(None), slice(top, bottom), slice(left, right)

    def loss(pixels: Tensor) -> Iterator[Tensor]:
        own, other = crop(), crop()
        for encoder in encoders:
            features = encoder.features(pixels[own])
            # CLIP's one vector has no layout. Tokens have, so their two crops must line up.
            goal = encoder.features(decoy[other if len(features) == 1 else own])
            yield feature_distance(features, goal)

    return search.minimise(loss, image)
