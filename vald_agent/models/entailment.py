"""Natural language inference: does one text follow from another, or contradict it?"""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from vald_agent.errors import ConfigError
from vald_agent.models.hub import model_folder
from vald_agent.models.packed import pack_layers
from vald_agent.models.position_bias import precompute_positions
from vald_agent.models.protocols import Floats

_LABELS = ("entailment", "neutral", "contradiction")
_MAX_TOKENS = 256
_BATCH = 8


class EntailmentModel:
    def __init__(self, source: str) -> None:
        self.name = source
        folder = model_folder(source)
        self._tokenizer: Any = AutoTokenizer.from_pretrained(folder)
        # On the CPU and in float32, so that a verdict is the same on every machine.
        self.model: Any = AutoModelForSequenceClassification.from_pretrained(
            folder, dtype=torch.float32
        )
        columns = {label.lower(): at for at, label in self.model.config.id2label.items()}
        if not columns.keys() >= set(_LABELS):
            raise ConfigError(
                f"{source} is no entailment model: it needs the labels {', '.join(_LABELS)}."
            )
        self._columns = [columns[label] for label in _LABELS]
        precompute_positions(self.model)
        pack_layers(self.model)
        self._lock = threading.Lock()

    def judge(self, pairs: Sequence[tuple[str, str]]) -> Floats:
        chances = np.empty((len(pairs), len(_LABELS)), np.float32)
        # Pairs of like length share a batch, so that little of it is padding.
        order = sorted(range(len(pairs)), key=lambda at: sum(map(len, pairs[at])))
        for start in range(0, len(order), _BATCH):
            batch = order[start : start + _BATCH]
            chances[batch] = self._run([pairs[at] for at in batch])
        return chances

    def _run(self, pairs: Sequence[tuple[str, str]]) -> Any:
        premises, hypotheses = map(list, zip(*pairs, strict=True))
        with self._lock, torch.inference_mode():
            inputs = self._tokenizer(
                premises,
                hypotheses,
                padding=True,
                truncation=True,
                max_length=_MAX_TOKENS,
                split_special_tokens=True,
                return_tensors="pt",
            )
            return self.model(**inputs).logits.softmax(-1)[:, self._columns].numpy()
