"""DeBERTa's attention to relative positions, with the part that never changes computed once.

transformers projects all 512 positions through every layer on each call, which costs as much as
85 tokens do: more than a pair of short replies.
"""

import math
from typing import Any

import torch
from torch import Tensor


def precompute_positions(model: Any) -> None:
    """Leaves other architectures as they are."""
    config = model.config
    if config.model_type != "deberta-v2" or not getattr(config, "share_att_key", False):
        return
    if not config.relative_attention or set(config.pos_att_type) != {"c2p", "p2c"}:
        return
    encoder = model.deberta.encoder
    with torch.no_grad():
        positions = encoder.get_rel_embedding()
        for layer in encoder.layer:
            attention = layer.attention.self
            attention.disentangled_attention_bias = _Bias(attention, positions)


class _Bias:
    def __init__(self, attention: Any, positions: Tensor) -> None:
        self._heads, self._span = attention.num_attention_heads, attention.pos_ebd_size
        self._keys, self._queries = (
            project(positions).unflatten(1, (self._heads, -1)).transpose(0, 1).contiguous()
            for project in (attention.key_proj, attention.query_proj)
        )

    def __call__(
        self, queries: Tensor, keys: Tensor, distances: Tensor, _: Tensor, scale_factor: int
    ) -> Tensor:
        rows = (distances[0] + self._span).clamp(0, 2 * self._span - 1)
        used = slice(int(rows.min()), int(rows.max()) + 1)

        def scores(tokens: Tensor, table: Tensor, picks: Tensor) -> Tensor:
            every: Tensor = tokens.unflatten(0, (-1, self._heads)) @ table[:, used].mT
            return every.flatten(0, 1).gather(-1, (picks - used.start).expand(len(tokens), -1, -1))

        bias = scores(queries, self._keys, rows) + scores(keys, self._queries, rows.T).mT
        return bias / math.sqrt(queries.shape[-1] * scale_factor)
