"""Bringing a picture to the size that a local model consumes."""

import math
from typing import Any
from weakref import WeakKeyDictionary

import torch
from PIL import Image
from transformers import AutoConfig, AutoProcessor

from vald_agent.errors import ConfigError, ImageError, one_line
from vald_agent.images.picture import Picture
from vald_agent.models.hub import model_folder
from vald_agent.models.protocols import Pixels

_SMOLVLM = ("idefics3", "smolvlm")
_QWEN = ("qwen3_vl", "qwen3_vl_moe")
_QWEN_PIXELS = 2048 * 32 * 32  # 2,048 tokens. Left alone, it makes 11,844 of a phone's photo.
_AMPLE_PIXELS = 16_000_000  # Processors hold 10 bytes a pixel, and no model reads this many.
FAMILIES = (*_SMOLVLM, "llava", *_QWEN, "gemma3")


class Preprocessor:
    """Shared by a model and the restorer, so that a picture is resized once."""

    def __init__(self, source: str, tiling: bool) -> None:
        folder = model_folder(source, weights=False)
        self.config: Any = AutoConfig.from_pretrained(folder)
        family = self.config.model_type
        if family not in FAMILIES:
            raise ConfigError(
                f"{source} is a {family} model. Local VLMs can be SmolVLM, LLaVA-1.5, Qwen3-VL or "
                "Gemma-3; serve any other and name it as a LiteLLM model."
            )
        self.processor: Any = AutoProcessor.from_pretrained(folder)
        self._tiled = tiling and family in _SMOLVLM
        if family in _SMOLVLM and not tiling:
            images = self.processor.image_processor
            images.do_image_splitting = False
            images.size = type(images.size)(longest_edge=images.max_image_size["longest_edge"])
        if family in _QWEN:
            size = self.processor.image_processor.size
            size.longest_edge = min(size.longest_edge, _QWEN_PIXELS)
        self._tiles: WeakKeyDictionary[Picture, list[Pixels]] = WeakKeyDictionary()

    def tiles(self, picture: Picture) -> list[Pixels]:
        if picture not in self._tiles:
            self._tiles[picture] = self._resize(picture.image)
        return self._tiles[picture]

    def model_input(self, picture: Picture) -> Image.Image:
        """What to hand the processor. It leaves a picture of the right size as it is."""
        return _ample(picture.image) if self._tiled else Image.fromarray(self.tiles(picture)[0])

    def _resize(self, image: Image.Image) -> list[Pixels]:
        try:
            batch = self.processor.image_processor(
                [_ample(image)], do_rescale=False, do_normalize=False, return_tensors="pt"
            )
        except ValueError as error:
            raise ImageError(f"The model cannot take this picture: {one_line(error)}") from None
        pixels = batch["pixel_values"].to(torch.uint8)
        if self.config.model_type in _QWEN:
            pixels = self._unflatten(pixels, *batch["image_grid_thw"][0, 1:].tolist())
        return list(pixels.reshape(-1, *pixels.shape[-3:]).permute(0, 2, 3, 1).contiguous().numpy())

    def _unflatten(self, patches: torch.Tensor, rows: int, columns: int) -> torch.Tensor:
        """Qwen's processor returns a list of patches, in blocks, each repeated over time."""
        size, block = (
            self.config.vision_config.patch_size,
            self.processor.image_processor.merge_size,
        )
        grid = patches.reshape(rows // block, columns // block, block, block, 3, -1, size, size)
        return grid[..., 0, :, :].permute(4, 0, 2, 5, 1, 3, 6).reshape(3, rows * size, -1)


def _ample(image: Image.Image) -> Image.Image:
    factor = math.isqrt(image.width * image.height // _AMPLE_PIXELS)
    return image.reduce(factor) if factor > 1 else image
