"""Attention with a quick gradient on a CPU, where the fused kernel takes half of an attack step."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from torch.overrides import TorchFunctionMode


class AttentionByHead(TorchFunctionMode):
    """One head's weights fit in the processor's cache."""

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: tuple[Any, ...] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        options = kwargs or {}
        if func is scaled_dot_product_attention and _is_plain(args, options):
            return _by_head(*args, scale=options.get("scale"))
        return func(*args, **options)


def _is_plain(args: tuple[Any, ...], options: Mapping[str, Any]) -> bool:
    if len(args) != 3 or options.get("attn_mask") is not None:
        return False
    others = (options.get(name) for name in ("is_causal", "enable_gqa", "dropout_p"))
    return bool(args[0].requires_grad and args[0].is_cpu and not any(others))


def _by_head(queries: Tensor, keys: Tensor, values: Tensor, *, scale: float | None) -> Tensor:
    scaled = queries * (scale or queries.shape[-1] ** -0.5)
    heads = zip(*(each.flatten(0, 1).contiguous() for each in (scaled, keys, values)), strict=True)
    mixed = torch.stack([(query @ key.T).softmax(-1) @ value for query, key, value in heads])
    return mixed.reshape(*queries.shape[:-1], -1)
