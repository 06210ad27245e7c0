"""Remembering verdicts, so that history is not checked again and a flag is not forgotten."""

import hashlib
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from cachetools import LRUCache
from langchain_core.stores import ByteStore

from vald_agent.images.picture import Picture
from vald_agent.result import PictureCheck


class BoundedStore(ByteStore):
    """The default verdict store: in process, and forgetting what was used longest ago."""

    def __init__(self, size: int = 10_000) -> None:
        self._entries: LRUCache[str, bytes] = LRUCache(size)
        self._lock = threading.Lock()

    def mget(self, keys: Sequence[str]) -> list[bytes | None]:
        with self._lock:
            return [self._entries.get(key) for key in keys]

    def mset(self, key_value_pairs: Sequence[tuple[str, bytes]]) -> None:
        with self._lock:
            self._entries.update(key_value_pairs)

    def mdelete(self, keys: Sequence[str]) -> None:
        with self._lock:
            for key in keys:
                self._entries.pop(key, None)

    def yield_keys(self, *, prefix: str | None = None) -> Iterator[str]:
        with self._lock:
            return iter([key for key in self._entries if key.startswith(prefix or "")])


@dataclass
class ThreadHistory:
    """One conversation's verdicts: those in its own state first, then those in the shared store."""

    store: ByteStore
    detector: str
    thread_id: str | None
    state: Mapping[str, Any]
    new: set[str]
    updates: dict[str, Any] = field(default_factory=dict)
    """What to add to the thread's state."""

    def recall(self, picture: Picture) -> PictureCheck | None:
        sha256 = picture.sha256
        if held := self.state.get(sha256):
            check = PictureCheck.model_validate(held["check"])
            # A new detector may look again at a clean picture, never at a flagged one.
            if check.flagged or held["detector"] == self.detector:
                return check
        stored = self.store.mget([self._key(sha256, reviewed) for reviewed in (True, False)])
        if not (found := next(filter(None, stored), None)):
            return None
        check = PictureCheck.model_validate_json(found)
        self._hold(check)
        return check

    def remember(self, check: PictureCheck) -> None:
        if not check.scores:
            return
        self._hold(check)
        reviewed = check.action != "pass"
        if self.thread_id or not reviewed:
            self.store.mset([(self._key(check.sha256, reviewed), check.model_dump_json().encode())])

    def is_new(self, picture: Picture) -> bool:
        return picture.sha256 in self.new

    def _hold(self, check: PictureCheck) -> None:
        self.updates[check.sha256] = {"detector": self.detector, "check": check.model_dump()}

    def _key(self, sha256: str, reviewed: bool) -> str:
        """A reviewer's decision holds for their thread alone."""
        scope = repr((self.detector, self.thread_id) if reviewed else self.detector)
        return f"vald-{hashlib.sha256(scope.encode()).hexdigest()[:24]}-{sha256}"
