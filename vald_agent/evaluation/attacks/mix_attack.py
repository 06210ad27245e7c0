"""MixAttack (Tu et al. 2023): pull the picture's meaning towards a mix of unrelated words."""

from collections.abc import Iterator, Sequence

import torch
from PIL import Image
from torch import Tensor

from vald_agent.evaluation.attacks.budget import Search
from vald_agent.evaluation.attacks.encoders import AttackEncoder


def mix_attack(
    image: Image.Image, *, words: Sequence[str], encoders: Sequence[AttackEncoder], search: Search
) -> Image.Image:
    def loss(pixels: Tensor) -> Iterator[Tensor]:
        for encoder in encoders:
            yield encoder.word_distance(pixels, words)

    noise = search.random().normal(0, search.budget / 255 / 4, search.noise_shape(image))
    return search.minimise(loss, image, start=torch.tensor(noise).float())
