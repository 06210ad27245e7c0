"""From an attachment to its pictures, without doing again what an earlier turn did."""

import hashlib
import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from cachetools import LRUCache

from vald_agent.conversation.find import Attachment
from vald_agent.conversation.payloads import holding, is_address, is_data_url
from vald_agent.errors import ImageError, TooLarge
from vald_agent.graph.intake import Loaded
from vald_agent.graph.request import Copy, Given
from vald_agent.images.decode import open_file
from vald_agent.images.fetch import fetch
from vald_agent.images.load import Source
from vald_agent.images.picture import Picture
from vald_agent.images.sources import read_inline
from vald_agent.parts import Parts
from vald_agent.views import PictureView, Views

Resolver = Callable[[Mapping[str, Any]], Sequence[Source] | None]
"""Gives the pictures to check and send in an attachment's place, or None if it cannot."""

_KEPT_BYTES = 256_000_000
_ENTRY_BYTES = 1000
_LEAST_PIXELS = 500_000  # Checking and restoring a tiny picture costs about as much as this many.
_FEATURE_BYTES = 2_000_000  # A local model keeps a picture's features for as long as the picture.


class _Seen(NamedTuple):
    sha256: str
    fetched: bytes | None


class Recent:
    """What recent turns made, within a bound on its size."""

    def __init__(self) -> None:
        self._entries: LRUCache[Hashable, tuple[Any, int]] = LRUCache(_KEPT_BYTES, lambda e: e[1])
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> Any:
        with self._lock:
            return self._entries.get(key, (None, 0))[0]

    def put(self, key: Hashable, value: object, size: int = 0) -> None:
        with self._lock:
            if size + _ENTRY_BYTES <= _KEPT_BYTES:
                self._entries[key] = value, size + _ENTRY_BYTES


@dataclass(frozen=True)
class InConversation:
    """A picture whose copies outlive the turn, so that the next one need not decode it."""

    sha256: str
    name: str
    new: bool
    load: Callable[[], Loaded]
    recent: Recent
    in_process: bool

    def views(self, seed: int) -> Views:
        return self.load().views(seed)

    def copy(self, seed: int, which: Copy) -> PictureView:
        key = (self.sha256, self.in_process, which, None if which == "original" else seed)
        if not (copy := self.recent.get(key)):
            made = self.load().copy(seed, which)
            picture, size = self._to_keep(made.picture)
            self.recent.put(key, copy := PictureView(made.transform, picture), size)
        return PictureView(*copy)

    def _to_keep(self, picture: Picture) -> tuple[Picture, int]:
        if self.in_process:
            return picture, 4 * picture.image.width * picture.image.height + _FEATURE_BYTES
        # Only the file is sent, and its pixels would take many times the room.
        content = picture.encoded[1]
        return Picture(open_file(content, self.name), picture.sha256, content), 4 * len(content)


@dataclass
class Budget:
    """The pixels that one turn may still decode."""

    pixels: int

    def spend(self, content: bytes, name: str) -> None:
        width, height = open_file(content, name).size
        self.pixels -= max(width * height, _LEAST_PIXELS)
        if self.pixels < 0:
            raise TooLarge(
                f"{name} is {width}×{height}, which takes this request past the limit on pixels. "
                "Send fewer or smaller pictures, or raise max_pixels."
            )


class Reader:
    def __init__(self, parts: Parts, resolver: Resolver | None) -> None:
        self._parts, self._resolver, self._recent = parts, resolver, Recent()

    def read(
        self, attachment: Attachment, budget: Budget, *, in_process: bool
    ) -> Callable[[], list[Given] | None]:
        """Reads headers only. The function that it gives decodes, or gives None if opaque."""
        value, name = attachment.place.value, attachment.name
        if attachment.kind in ("pdf", "opaque"):
            return lambda: self._resolve(attachment, in_process)
        if not isinstance(value, str | bytes):
            return lambda: [self._given(attachment, self.load(value, name), in_process)]
        key = hashlib.sha256(value.encode(errors="replace") if isinstance(value, str) else value)
        # An address that is sent again may show something else by now.
        seen = None if attachment.new else self._recent.get(key.digest())
        if isinstance(seen, str):
            raise ImageError(seen)
        if seen:
            return lambda: [self._lazy(attachment, seen, in_process)]

        def remembering(work: Callable[[], Any]) -> Any:
            try:
                return work()
            except TooLarge:
                raise
            except ImageError as error:
                self._recent.put(key.digest(), str(error))
                raise

        content = remembering(lambda: self.content(value, name))
        remembering(lambda: budget.spend(content, name))

        def decode() -> list[Given]:
            picture = remembering(lambda: self._parts.load(content, name))
            found = _Seen(picture.sha256, content if is_address(value) else None)
            self._recent.put(key.digest(), found, len(found.fetched or b""))
            if attachment.new:
                return [self._given(attachment, picture, in_process)]
            return [self._lazy(attachment, found, in_process)]

        return decode

    def load(self, payload: Any, name: str) -> Picture:
        source = self.content(payload, name) if isinstance(payload, str) else payload
        return self._parts.load(source, name, open_paths=False)

    def content(self, payload: str | bytes, name: str) -> bytes:
        if isinstance(payload, bytes):
            return payload
        if is_address(payload):
            return fetch(payload.strip(), name, self._parts.config)
        if not is_data_url(payload) and holding(payload) != "picture":
            raise ImageError(f"{name} is not a picture. A path in a message is never opened.")
        return read_inline(payload, name, self._parts.config.max_bytes)

    def _resolve(self, attachment: Attachment, in_process: bool) -> list[Given] | None:
        layers = attachment.place.layers
        sources = self._resolver(layers[0]) if self._resolver and layers else None
        if sources is None:
            return None
        pictures = (self._parts.load(source, attachment.name) for source in sources)
        return [self._given(attachment, picture, in_process) for picture in pictures]

    def _given(self, attachment: Attachment, picture: Picture, in_process: bool) -> Given:
        name, loaded = attachment.name, self._loaded(attachment, picture, in_process)
        return InConversation(
            picture.sha256, name, attachment.new, lambda: loaded, self._recent, in_process
        )

    def _lazy(self, attachment: Attachment, seen: _Seen, in_process: bool) -> Given:
        """History is decoded one picture at a time, and only if a copy has to be made."""

        def load() -> Loaded:
            picture = self.load(seen.fetched or attachment.place.value, attachment.name)
            return self._loaded(attachment, picture, in_process)

        return InConversation(seen.sha256, attachment.name, False, load, self._recent, in_process)

    def _loaded(self, attachment: Attachment, picture: Picture, in_process: bool) -> Loaded:
        fit = self._parts.fit if in_process else None
        return Loaded(picture, attachment.name, self._parts.config, fit)
