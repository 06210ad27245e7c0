"""Sentence embeddings."""

import threading
from collections.abc import Sequence

import numpy as np
from sentence_transformers import SentenceTransformer

from vald_agent.models.hub import model_folder
from vald_agent.models.protocols import Floats


class SentenceEmbedder:
    def __init__(self, source: str) -> None:
        self.name = source
        # A handful of sentences gains nothing from an accelerator, and thresholds stay portable.
        self._model = SentenceTransformer(model_folder(source), device="cpu")
        self._lock = threading.Lock()

    def embed(self, texts: Sequence[str]) -> Floats:
        with self._lock:
            vectors = self._model.encode(
                list(texts), normalize_embeddings=True, show_progress_bar=False
            )
        return np.asarray(vectors, np.float32)
