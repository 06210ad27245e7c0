"""Remembering each picture's verdict and copy, so that history is not checked or drawn anew."""

import hashlib
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from cachetools import LRUCache
from pydantic import ValidationError

from vald_agent.errors import ConfigError, one_line
from vald_agent.graph.request import Pin
from vald_agent.result import PictureCheck


class Store(Protocol):
    """Any LangChain `ByteStore` is one."""

    def mget(self, keys: Sequence[str]) -> list[bytes | None]: ...

    def mset(self, key_value_pairs: Sequence[tuple[str, bytes]]) -> None: ...


class MemoryStore:
    """The default: in process, and forgetting what was used longest ago."""

    def __init__(self, size: int = 20_000) -> None:
        self._entries: LRUCache[str, bytes] = LRUCache(size)
        self._lock = threading.Lock()

    def mget(self, keys: Sequence[str]) -> list[bytes | None]:
        with self._lock:
            return [self._entries.get(key) for key in keys]

    def mset(self, key_value_pairs: Sequence[tuple[str, bytes]]) -> None:
        with self._lock:
            self._entries.update(key_value_pairs)


class FolderStore:
    """A folder or a bucket that several processes share."""

    def __init__(self, address: str) -> None:
        import fsspec

        try:
            self._files = fsspec.get_mapper(address)
        except (ImportError, ValueError, OSError) as error:
            raise ConfigError(f"Cannot use verdict_store: {one_line(error)}") from None

    def mget(self, keys: Sequence[str]) -> list[bytes | None]:
        return [self._files.get(key) for key in keys]

    def mset(self, key_value_pairs: Sequence[tuple[str, bytes]]) -> None:
        self._files.update(key_value_pairs)


@dataclass
class Pins:
    """One conversation's pins: those in its own state first, then those in the shared store."""

    store: Store
    detector: str
    thread_id: str | None
    beside: Mapping[str, str]
    """The text that came with each picture. It tells apart conversations that have no thread."""
    state: Mapping[str, Any]
    updates: dict[str, Any] = field(default_factory=dict)
    """What to add to the thread's state."""

    def recall(self, sha256: str) -> Pin | None:
        if held := self.updates.get(sha256) or self.state.get(sha256):
            pin = Pin.model_validate(held)
            # A new detector may look again at a clean picture, never at a flagged one.
            if pin.check.flagged or pin.detector == self.detector:
                return pin
        stored = self.store.mget([self._own_key(sha256), self._shared_key(sha256)])
        if found := next(filter(None, map(self._read, stored)), None):
            self.updates[sha256] = found.model_dump()
        return found

    def remember(self, pin: Pin) -> None:
        sha256, earlier = pin.check.sha256, self.recall(pin.check.sha256)
        if earlier and earlier.view is not None:  # Earlier turns were sent that view.
            pin = pin.replace(view=earlier.view, disputed=False)
        # Only a reviewer's decision lasts. A callback is asked on every turn.
        voted = pin.check.action == "repair" and (pin.disputed or pin.view is not None)
        if voted or not self.thread_id:
            pin = pin.with_check(action=earlier.check.action if earlier else "pass")
        self.updates[sha256] = pin.model_dump()
        # Other conversations learn the verdict and the draws, but no decision and no vote.
        plain = pin.with_check(action="pass").replace(view=None, disputed=False)
        key, stored = (self._own_key(sha256), pin) if earlier else (self._shared_key(sha256), plain)
        self.store.mset([(key, stored.model_dump_json().encode())])

    def _read(self, stored: bytes | None) -> Pin | None:
        try:
            return Pin.model_validate_json(stored or b"")
        except ValidationError:
            pass
        try:  # Version 0.1 stored the check alone.
            return Pin(
                check=PictureCheck.model_validate_json(stored or b""), detector=self.detector
            )
        except ValidationError:  # Nothing, or an entry that another process is still writing.
            return None

    def _shared_key(self, sha256: str) -> str:
        return _key(self.detector, sha256)

    def _own_key(self, sha256: str) -> str:
        scope = self.thread_id or [self.beside.get(sha256, "")]
        return _key((self.detector, scope), sha256)


def _key(scope: object, sha256: str) -> str:
    return f"vald-{hashlib.sha256(ascii(scope).encode()).hexdigest()[:24]}-{sha256}"
