"""MF-ii (Zhao et al. 2023): give the picture another picture's features."""

from collections.abc import Iterator, Sequence

from PIL import Image
from torch import Tensor

from vald_agent.evaluation.attacks.budget import Search, to_tensor
from vald_agent.evaluation.attacks.encoders import AttackEncoder, feature_distance


def mf_ii(
    image: Image.Image, *, target: Image.Image, encoders: Sequence[AttackEncoder], search: Search
) -> Image.Image:
    goals = [encoder.features(to_tensor(target.resize(image.size))) for encoder in encoders]

    def loss(pixels: Tensor) -> Iterator[Tensor]:
        for encoder, goal in zip(encoders, goals, strict=True):
            yield feature_distance(encoder.features(pixels), goal)

    return search.minimise(loss, image)
