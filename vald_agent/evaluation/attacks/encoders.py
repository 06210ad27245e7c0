"""Vision encoders that an attack can differentiate through."""

from typing import Any, Protocol

import torch
from torch import Tensor
from torchvision.transforms.v2.functional import center_crop

from vald_agent.evaluation.attacks.budget import straight_through, to_image, to_tensor
from vald_agent.images.picture import Picture
from vald_agent.models.local_vlm import LocalVlm


class AttackEncoder(Protocol):
    def features(self, pixels: Tensor) -> Tensor:
        """Tokens × width, for pixels of any size."""
        ...


class VlmEncoder:
    """A local VLM's own encoder, behind its own preprocessing."""

    def __init__(self, vlm: LocalVlm) -> None:
        self.vlm = vlm

    def features(self, pixels: Tensor) -> Tensor:
        return torch.cat(list(self.output(pixels).pooler_output)).float()

    def output(self, pixels: Tensor) -> Any:
        images = self.vlm.preprocessor.processor.image_processor
        return self.vlm.run_encoder(
            images([self.fit(pixels)], do_rescale=False, return_tensors="pt")
        )

    def fit(self, pixels: Tensor) -> Tensor:
        """Exactly what the model sees, with the gradient of a like resize."""
        preprocessor = self.vlm.preprocessor
        exact = to_tensor(preprocessor.model_input(Picture(to_image(pixels), sha256="")))
        if getattr(preprocessor.processor.image_processor, "do_center_crop", False):
            pixels = center_crop(pixels, [min(pixels.shape[1:])])
        return straight_through(exact, resize(pixels, *exact.shape[1:]))


def resize(pixels: Tensor, height: int, width: int) -> Tensor:
    return torch.nn.functional.interpolate(
        pixels[None], (height, width), mode="bicubic", antialias=True
    )[0]


def feature_distance(features: Tensor, goal: Tensor) -> Tensor:
    """Token by token where the grids match, which steers far harder than pooled features do."""
    if features.shape != goal.shape:
        goal = goal.mean(dim=0, keepdim=True)
    return 1 - torch.cosine_similarity(features, goal, dim=-1).mean()
