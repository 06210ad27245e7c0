"""Random noise that fills the budget: the control that any real attack must beat."""

import torch
from PIL import Image

from vald_agent.evaluation.attacks.budget import Search


def noise(image: Image.Image, *, search: Search) -> Image.Image:
    signs = search.random().choice([-1.0, 1.0], search.noise_shape(image))
    return search.add(torch.tensor(signs).float(), image)
