"""The judges' outputs, remembered, since each round of a vote asks what the last one did."""

import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Generic, TypeVar

import numpy as np
from cachetools import LRUCache

from vald_agent.consolidation.ballot import Judges
from vald_agent.consolidation.words import encodable
from vald_agent.models.protocols import Floats

Key = TypeVar("Key", bound=Hashable)

_REMEMBERED = 4096
# Neither model reads further, and the cut bounds the memory that keys take.
_LONGEST = 2000


class Meaning:
    def __init__(self, judges: Judges) -> None:
        self._embed = _Remembered[str](lambda texts: judges.embedder.embed(texts))
        self._judge = _Remembered[tuple[str, str]](lambda pairs: judges.entailment.judge(pairs))

    def similarity(self, rows: Sequence[str], columns: Sequence[str]) -> Floats:
        vectors = self._embed([_readable(text) for text in (*rows, *columns)])
        return vectors[: len(rows)] @ vectors[len(rows) :].T

    def inference(self, pairs: Sequence[tuple[str, str]]) -> Floats:
        """For each premise and hypothesis, the chances of entailment, neutral and contradiction."""
        return self._judge([(_readable(premise), _readable(claim)) for premise, claim in pairs])


def _readable(text: str) -> str:
    return encodable(text[:_LONGEST])


class _Remembered(Generic[Key]):
    """Runs a model once, in one batch, on the inputs that it has not seen."""

    def __init__(self, run: Callable[[list[Key]], Floats]) -> None:
        self._run = run
        self._rows: LRUCache[Key, Floats] = LRUCache(_REMEMBERED)
        self._lock = threading.Lock()

    def __call__(self, keys: Sequence[Key]) -> Floats:
        with self._lock:
            rows = {key: self._rows[key] for key in keys if key in self._rows}
        if new := [key for key in dict.fromkeys(keys) if key not in rows]:
            rows.update(zip(new, map(np.copy, self._run(new)), strict=True))
            with self._lock:
                self._rows.update(rows)
        return np.stack([rows[key] for key in keys])
