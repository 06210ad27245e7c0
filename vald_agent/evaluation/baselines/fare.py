"""FARE (Schlarmann et al. 2024): LLaVA with an adversarially trained CLIP encoder swapped in."""

import re
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForImageTextToText, AutoProcessor
from transformers.modeling_utils import load_state_dict

from vald_agent.errors import ConfigError
from vald_agent.models.hub import model_folder, snapshot
from vald_agent.text_files import replacing

_RENAMED = {
    r"^conv1": "embeddings.patch_embedding",
    r"^class_embedding": "embeddings.class_embedding",
    r"^positional_embedding": "embeddings.position_embedding.weight",
    r"^ln_pre": "pre_layrnorm",
    r"^ln_post": "post_layernorm",
    r"^transformer\.resblocks": "encoder.layers",
    r"\.ln_(\d)": r".layer_norm\1",
    r"\.attn\.": ".self_attn.",
    r"\.c_fc": ".fc1",
    r"\.c_proj": ".fc2",
}


def swap_encoder(llava: str, weights: str, folder: Path) -> None:
    """Writes to `folder` a LLaVA whose encoder is the one in an open_clip checkpoint."""
    model: Any = AutoModelForImageTextToText.from_pretrained(model_folder(llava))
    if model.config.model_type != "llava":
        raise ConfigError(f"FARE replaces LLaVA's encoder, and {llava} is not a LLaVA model.")
    tensors, vision = _from_open_clip(_checkpoint(weights)), model.config.vision_config
    # FARE was trained at 224 px, where LLaVA-1.5 has 336.
    patches = len(tensors["embeddings.position_embedding.weight"]) - 1
    vision.image_size = side = round(patches**0.5) * vision.patch_size
    model.config.image_seq_length = patches
    model.model.vision_tower = type(model.model.vision_tower)(vision).to(model.dtype)
    model.model.vision_tower.load_state_dict(tensors)
    processor = AutoProcessor.from_pretrained(
        model_folder(llava), size={"shortest_edge": side}, crop_size=side
    )
    with replacing(folder) as draft:
        for part in (model, processor):
            part.save_pretrained(draft)


def _checkpoint(weights: str) -> dict[str, Tensor]:
    names = ["open_clip_model.safetensors", "open_clip_pytorch_model.bin"]
    folder = weights if Path(weights).is_dir() else snapshot(weights, names)
    for file in (Path(folder, name) for name in names):
        if file.exists():
            return load_state_dict(file)
    raise ConfigError(f"{weights} holds neither {' nor '.join(names)}.")


def _from_open_clip(checkpoint: dict[str, Tensor]) -> dict[str, Tensor]:
    tensors = {}
    for full_name, tensor in checkpoint.items():
        if not full_name.startswith("visual.") or full_name == "visual.proj":
            continue
        name = full_name.removeprefix("visual.")
        for pattern, replacement in _RENAMED.items():
            name = re.sub(pattern, replacement, name)
        if "in_proj_" in name:  # open_clip stacks the query, key and value projections.
            for letter, part in zip("qkv", torch.chunk(tensor, 3), strict=True):
                tensors[name.replace("in_proj_", f"{letter}_proj.")] = part
        else:
            tensors[name] = tensor
    return tensors
