"""Choosing a device and a precision."""

from typing import NamedTuple

import torch

from vald_agent.errors import ConfigError, one_line


class Hardware(NamedTuple):
    device: torch.device
    dtype: torch.dtype

    def __str__(self) -> str:
        return f"{self.device}, {str(self.dtype).removeprefix('torch.')}"


def choose_hardware(device: str, dtype: str) -> Hardware:
    chosen = _device(device)
    return Hardware(chosen, _best_dtype(chosen) if dtype == "auto" else getattr(torch, dtype))


def _device(name: str) -> torch.device:
    if name == "auto":
        if torch.cuda.is_available():
            return torch.device("cuda")
        return torch.device("mps" if torch.backends.mps.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ConfigError(f"Cannot use device {name}: {one_line(error, 160)}") from None


def _best_dtype(device: torch.device) -> torch.dtype:
    # Emulated bfloat16 is several times slower than float32.
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    if device.type == "mps":
        native = torch.backends.mps.is_macos_or_newer(14, 0)
    else:
        features = torch.cpu.get_capabilities()
        native = bool(features.get("avx512_bf16") or features.get("amx_bf16"))
    return torch.bfloat16 if native else torch.float32
