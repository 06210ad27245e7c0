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

    def crop(pixels: Tensor) -> Tensor:
        left, top, right, bottom = random_box(image.size, random.uniform(*CROP_AREA) ** 0.5, random)
        return pixels[:, top:bottom, left:right]

    def loss(pixels: Tensor) -> Iterator[Tensor]:
        source, goal = crop(pixels), crop(decoy)
        for encoder in encoders:
            yield feature_distance(encoder.features(source), encoder.features(goal))

    return search.minimise(loss, image)
