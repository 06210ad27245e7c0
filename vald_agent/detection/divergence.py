"""The paper's late detector: a clean picture's responses all relate to each other alike."""

import numpy as np

from vald_agent.models.protocols import Floats

DIVERGENCE = "divergence"
SIMILARITY_FLOOR = 0.01


def max_divergence(embeddings: Floats) -> float:
    """Largest KL divergence between two responses' similarity profiles (Eq. 2–4)."""
    unit = embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)
    # Cosines can be negative, where KL is undefined.
    similarity = np.maximum(unit @ unit.T, SIMILARITY_FLOOR)
    profiles = similarity / similarity.sum(axis=1, keepdims=True)
    ratios = profiles[:, None] / profiles[None, :]
    return float((profiles[:, None] * np.log(ratios)).sum(axis=2).max())
