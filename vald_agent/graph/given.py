"""A request's pictures, each with its copies: held decoded, or decoded when they are needed."""

import json
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, Literal

from cachetools import LRUCache

from vald_agent.config import Config
from vald_agent.images.decode import open_file
from vald_agent.images.pdf import Page
from vald_agent.images.picture import Picture
from vald_agent.views import Fit, PictureView, Views

Copy = Literal["original", "light"] | int
"""The picture itself, its light restoration, or the view of that number."""

_KEPT_BYTES = 256_000_000
_ENTRY_BYTES = 1000
_FEATURE_BYTES = 2_000_000  # A local model keeps a picture's features for as long as the picture.


class Recent:
    """What was made lately, within a bound on its size."""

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
class Reading:
    """How the model reads pictures, and where its copies are kept."""

    config: Config
    fit: Fit | None = None
    in_process: bool = True
    """It takes pixels, not files."""
    recent: Recent = field(default_factory=Recent)


@dataclass(frozen=True)
class Given:
    sha256: str
    name: str
    source: Picture | Callable[[], Picture]
    """A function, for pages and history, of which only one at a time is held decoded."""
    reading: Reading
    new: bool = True
    """Whether it arrived after the model last spoke."""
    page: Page | None = None
    _views: dict[int, Views] = field(default_factory=dict)

    @classmethod
    def of_page(cls, page: Page, reading: Reading, *, new: bool = True) -> "Given":
        return cls(page.sha256, page.name, page.render, reading, new, page)

    @property
    def text_layer(self) -> list[str]:
        """Quoted, so that it stays apart from what the user wrote."""
        if not (self.page and self.page.text):
            return []
        quoted = json.dumps(self.page.text, ensure_ascii=False)
        return [f"The text of page {self.page.number}: {quoted}"]

    def views(self, seed: int) -> Views:
        config, fit = self.reading.config, self.reading.fit
        if not isinstance(self.source, Picture):
            return Views(self.source(), config, seed, fit)
        # The detector and the model share them, and with them their features.
        return self._views.setdefault(seed, Views(self.source, config, seed, fit))

    def copy(self, seed: int, which: Copy) -> PictureView:
        """It outlives the picture's own pixels, so that a later turn need not decode them."""
        key = (self.sha256, self.reading.in_process, which, None if which == "original" else seed)
        copy: PictureView | None = self.reading.recent.get(key)
        if copy is None:
            made = self._make(self.views(seed), which)
            picture, size = self._to_keep(made.picture)
            self.reading.recent.put(key, copy := PictureView(made.transform, picture), size)
        return copy

    def _make(self, views: Views, which: Copy) -> PictureView:
        if which == "original":
            return PictureView("", views.picture)
        return views.light if which == "light" else views[which]

    def _to_keep(self, picture: Picture) -> tuple[Picture, int]:
        if self.reading.in_process:
            return picture, 4 * picture.image.width * picture.image.height + _FEATURE_BYTES
        # Only the file is sent, and its pixels would take many times the room.
        content = picture.encoded[1]
        return Picture(open_file(content, self.name), picture.sha256, content), 4 * len(content)
