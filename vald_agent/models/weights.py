"""Putting a generating model's weights where they fit, in a precision that it can bear."""

import logging
from typing import Any

import torch
from transformers import AutoConfig

from vald_agent.errors import ConfigError
from vald_agent.hardware import Hardware
from vald_agent.models.hub import model_folder
from vald_agent.models.loading import SMALLER

_ALONE_SHARE = 0.85  # Of a GPU's free memory. Activations need the rest.


def load_weights(kind: Any, source: str, hardware: Hardware) -> Any:
    """`kind` is one of transformers' auto classes."""
    config = AutoConfig.from_pretrained(model_folder(source, weights=False))
    dtype = _bearable(hardware.dtype, config.model_type)
    if hardware.device.type == "cuda":
        needed, free = _bytes_of(kind, config, dtype), _free_bytes(hardware.device)
        if needed > sum(free.values()):  # Before a download of tens of gigabytes.
            raise _too_little(source, needed, free)
        if len(free) > 1 and needed > _ALONE_SHARE * free[0]:
            model = kind.from_pretrained(
                model_folder(source), dtype=dtype, device_map="balanced", max_memory=free
            )
            # A layer cannot be split, and one that is left over would be read from disk each step.
            if {"cpu", "disk"} & set(getattr(model, "hf_device_map", {}).values()):
                raise _too_little(source, needed, free)
            return model
    return kind.from_pretrained(model_folder(source), dtype=dtype).to(hardware.device)


def _bearable(dtype: torch.dtype, family: str) -> torch.dtype:
    if dtype == torch.float16 and family.startswith("gemma3"):
        logging.getLogger("vald_agent").warning("Gemma-3 overflows in float16, so it gets float32.")
        return torch.float32
    return dtype


def _bytes_of(kind: Any, config: Any, dtype: torch.dtype) -> int:
    with torch.device("meta"):
        return int(kind.from_config(config).num_parameters() * dtype.itemsize)


def _free_bytes(device: torch.device) -> dict[int, int]:
    """`cuda:1` is that GPU alone, and `cuda` is all of them."""
    torch.cuda.empty_cache()
    gpus = range(torch.cuda.device_count()) if device.index is None else [device.index]
    return {gpu: torch.cuda.mem_get_info(gpu)[0] for gpu in gpus}


def _too_little(source: str, needed: int, free: dict[int, int]) -> ConfigError:
    room = " + ".join(f"{size / 1e9:.3g}" for size in free.values())
    return ConfigError(
        f"Too little GPU memory for {source}: its weights take {needed / 1e9:.3g} GB, "
        f"and {room} GB is free. {SMALLER}"
    )
