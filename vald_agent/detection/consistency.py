"""The paper's early detector: a clean picture's features barely move under its views."""

from collections.abc import Sequence

import numpy as np

from vald_agent.models.protocols import Encoder, Floats
from vald_agent.views import Views

VIEW_DISTANCE = "view_distance"


def view_distance(encoder: Encoder, views: Views, count: int) -> float:
    pictures = (views[index].picture for index in range(count))
    original, *transformed = encoder.encode(views.picture, *pictures)
    return 1 - mean_similarity(original, transformed)


def mean_similarity(original: Floats, transformed: Sequence[Floats]) -> float:
    """Eq. 1, with z(x) the largest value of each feature over the encoder's tokens."""
    pooled = np.stack([pool(tokens) for tokens in transformed])
    return float(_cosine(pool(original), pooled).mean())


def pool(tokens: Floats) -> Floats:
    return np.asarray(tokens.max(axis=0))


def _cosine(first: Floats, second: Floats) -> Floats:
    norms = np.linalg.norm(first, axis=-1) * np.linalg.norm(second, axis=-1)
    return np.asarray((first * second).sum(axis=-1) / norms)
