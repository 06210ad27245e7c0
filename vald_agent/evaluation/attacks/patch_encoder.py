"""The first layers of a local VLM's encoder, loaded alone, for attacks that cost less."""

import copy
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModel
from transformers.utils import logging
from transformers.vision_utils import get_vision_interpolation_indices_and_weights

from vald_agent.config import Config
from vald_agent.errors import ConfigError
from vald_agent.hardware import Hardware
from vald_agent.models.catalog import hardware, local_source
from vald_agent.models.hub import model_folder
from vald_agent.models.loading import shared
from vald_agent.models.preprocessing import Preprocessor

_TOWER_PREFIX = r"^.*(?:vision_model|vision_tower|visual)\."


class PatchEncoder:
    def __init__(self, source: str, hardware: Hardware, layers: int) -> None:
        self.preprocessor = shared(Preprocessor, source, False)
        self._tower = _load_tower(source, self.preprocessor.config.vision_config, layers, hardware)
        self.patch_size: int = self._tower.config.patch_size
        images = self.preprocessor.processor.image_processor
        self._mean = torch.tensor(images.image_mean)[:, None, None]
        self._spread = torch.tensor(images.image_std)[:, None, None]

    def run_layers(self, pixels: Tensor, places: Tensor, grid: tuple[int, int]) -> Tensor:
        """On copies × patches × RGB × size × size, from 0 to 1."""
        tower = self._tower
        patches = ((pixels - self._mean) / self._spread).to(tower.device, tower.dtype)
        run = _run_qwen if hasattr(tower, "blocks") else _run_vit
        return run(tower, patches, places.to(tower.device), *grid).float()


def load_patch_encoder(name: str, layers: int, config: Config) -> PatchEncoder:
    return shared(PatchEncoder, local_source(name), hardware(config), layers)


def _run_vit(tower: Any, patches: Tensor, places: Tensor, height: int, width: int) -> Tensor:
    """SigLIP (SmolVLM, Gemma-3) and CLIP (LLaVA)."""
    projection = tower.embeddings.patch_embedding
    # CLIP's first position belongs to its class token.
    positions = tower.embeddings.position_embedding.weight[-height * width :]
    hidden: Tensor = torch.nn.functional.linear(
        patches.flatten(2), projection.weight.flatten(1), projection.bias
    )
    hidden = hidden + positions[places[:, 0] * width + places[:, 1]]
    if hasattr(tower, "pre_layrnorm"):
        hidden = tower.pre_layrnorm(hidden)
    return torch.as_tensor(tower.encoder(inputs_embeds=hidden).last_hidden_state)


def _run_qwen(tower: Any, patches: Tensor, places: Tensor, height: int, width: int) -> Tensor:
    copies, count = patches.shape[:2]
    corners, weights = get_vision_interpolation_indices_and_weights(
        torch.tensor([[1, height, width]], device=places.device),
        num_grid_per_side=tower.num_grid_per_side,
        mode=tower.interpolation_mode,
        align_corners=tower.interpolation_align_corners,
        spatial_merge_size=1,  # Row by row, not in the model's blocks.
    )
    places = places.repeat(copies, 1)
    at = places[:, 0] * width + places[:, 1]
    frames = patches.unsqueeze(3).repeat(1, 1, 1, tower.config.temporal_patch_size, 1, 1)
    hidden: Tensor = tower.patch_embed(frames.contiguous())
    hidden += (tower.pos_embed(corners[at]) * weights[at, :, None]).sum(1).to(hidden.dtype)
    rotation = tower.rotary_emb(hidden, places)
    bounds = torch.arange(copies + 1, dtype=torch.int32, device=places.device) * count
    for block in tower.blocks:
        hidden = block(hidden, cu_seqlens=bounds, max_seqlen=count, position_embeddings=rotation)
    return hidden.reshape(copies, count, -1)


def _load_tower(source: str, whole: Any, layers: int, hardware: Hardware) -> Any:
    config = copy.deepcopy(whole)
    depth = "depth" if hasattr(config, "depth") else "num_hidden_layers"
    setattr(config, depth, min(layers, getattr(config, depth)))
    config.deepstack_visual_indexes, config.vision_use_head = [], False
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()  # It would list every weight that is skipped on purpose.
    try:
        tower, report = AutoModel.from_pretrained(
            model_folder(source),
            config=config,
            dtype=hardware.dtype,
            key_mapping={_TOWER_PREFIX: ""},
            output_loading_info=True,
        )
    finally:
        logging.set_verbosity(verbosity)
    if missing := report["missing_keys"]:
        raise ConfigError(f"{source} lacks vision encoder weights, such as {min(missing)}.")
    return tower.to(hardware.device).requires_grad_(False)
