"""MF-ii (Zhao et al. 2023): give the picture another picture's features."""

from collections.abc import Iterator, Sequence

from PIL import Image
from torch import Tensor

from vald_agent.evaluation.attacks.budget import Loss, Search, to_tensor
from vald_agent.evaluation.attacks.encoders import AttackEncoder, feature_distance


def mf_ii(
    image: Image.Image, *, target: Image.Image, encoders: Sequence[AttackEncoder], search: Search
) -> Image.Image:
    return search.minimise(matching(target.resize(image.size), encoders), image)


def matching(target: Image.Image, encoders: Sequence[AttackEncoder]) -> Loss:
    """For each encoder, the distance from the target's features."""
    goals = [encoder.features(to_tensor(target)) for encoder in encoders]

    def loss(pixels: Tensor) -> Iterator[Tensor]:
        for encoder, goal in zip(encoders, goals, strict=True):
            yield feature_distance(encoder.features(pixels), goal)

    return loss
