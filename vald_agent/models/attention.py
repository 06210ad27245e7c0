"""Attention in pieces that fit a CPU's cache.

In bfloat16 it takes half the time of the fused kernel, though it rounds more. Its gradient is
quicker in any precision.
"""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from torch.overrides import TorchFunctionMode

_SCORES_AT_ONCE = 2**20


class AttentionByHead(TorchFunctionMode):
    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: tuple[Any, ...] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        options = kwargs or {}
        if func is scaled_dot_product_attention and _is_plain(args, options) and _gains(args[0]):
            return _by_head(*args, scale=options.get("scale"))
        return func(*args, **options)


def _is_plain(args: tuple[Any, ...], options: Mapping[str, Any]) -> bool:
    others = (options.get(name) for name in ("is_causal", "enable_gqa", "dropout_p"))
    return len(args) == 3 and options.get("attn_mask") is None and not any(others)


def _gains(queries: Tensor) -> bool:
    # Where there is AMX, the fused kernel has a path of its own for bfloat16.
    slow = queries.dtype == torch.bfloat16 and not torch.cpu.get_capabilities().get("amx_bf16")
    return queries.is_cpu and (queries.requires_grad or slow)


def _by_head(queries: Tensor, keys: Tensor, values: Tensor, *, scale: float | None) -> Tensor:
    scaled = queries * (scale or queries.shape[-1] ** -0.5)
    heads = zip(*(each.flatten(0, 1).contiguous() for each in (scaled, keys, values)), strict=True)
    mixed = [
        (rows @ key.T).softmax(-1) @ value
        for query, key, value in heads
        for rows in query.split(max(_SCORES_AT_ONCE // len(key), 1))
    ]
    return torch.cat(mixed).reshape(*queries.shape[:-1], -1)
