"""From a media block to the pictures in it."""

import hashlib
import mimetypes
import threading
from collections.abc import Callable, Sequence
from typing import Literal
from urllib.parse import urlsplit

from cachetools import LRUCache

from vald_agent.errors import ImageError
from vald_agent.images.decode import is_picture
from vald_agent.images.load import Source
from vald_agent.images.picture import Picture
from vald_agent.images.sources import read_inline
from vald_agent.integrations.blocks import Block, Media
from vald_agent.integrations.fetch import afetch, fetch
from vald_agent.parts import Parts
from vald_agent.steps import Steps, call

Resolver = Callable[[Block], Sequence[Source] | None]
"""Gives the pictures to check and send in an attachment's place, or None if it cannot."""

Reading = list[Picture] | Literal["harmless", "opaque"]

_KEPT_BYTES = 256_000_000
_DERIVED_BYTES = 2_000_000  # A model's resized copy and features live as long as the picture.
_PROVIDER_FILES = ("gs://", "s3://", "files/", "https://generativelanguage.googleapis.com/")


class Reader:
    def __init__(self, parts: Parts, resolver: Resolver | None) -> None:
        self._parts, self._resolver = parts, resolver
        # Every turn repeats the conversation's pictures; this spares decoding and fetching them.
        self._recent: LRUCache[bytes, Picture] = LRUCache(_KEPT_BYTES, getsizeof=_footprint)
        self._lock = threading.Lock()

    def read(self, media: Media, name: str, *, new: bool) -> Steps[Reading]:
        payload = media.payload
        if media.kind == "video" or payload is None or _starts(payload, _PROVIDER_FILES):
            return self._resolve(media, name)
        if not isinstance(payload, str | bytes):
            return [self._parts.load(payload, name, open_paths=False)]
        raw = payload if isinstance(payload, bytes) else payload.encode(errors="replace")
        key, remote = hashlib.sha256(raw).digest(), is_address(payload)
        with self._lock:
            # An address that is sent again may show something else by now.
            picture = None if remote and new else self._recent.get(key)
        if picture:
            return [picture]

        mime = _stated_mime(media)
        if isinstance(payload, bytes):
            content = payload
        elif not remote:
            content = self._unpack(payload, name)
        elif media.kind == "image" or mime.startswith("image/"):
            content = yield from call(fetch, afetch, payload.strip(), name, self._parts.config)
        else:
            return self._resolve(media, name)
        if not is_picture(content):
            if content.startswith(b"%PDF"):
                return self._resolve(media, name)
            if media.kind == "file" and not mime.startswith("image/"):
                no_pixels = mime.startswith(("text/", "audio/", "application/json"))
                return "harmless" if no_pixels else self._resolve(media, name)
        picture = self._parts.load(content, name)
        with self._lock:
            if _footprint(picture) <= _KEPT_BYTES:
                self._recent[key] = picture
        return [picture]

    def _unpack(self, payload: str, name: str) -> bytes:
        try:
            return read_inline(payload, name, self._parts.config.max_bytes)
        except ImageError as error:
            hint = "" if _starts(payload, ("data:",)) else " A path in a message is never opened."
            raise ImageError(f"{error}{hint}") from None

    def _resolve(self, media: Media, name: str) -> Reading:
        sources = self._resolver(media.block) if self._resolver else None
        if sources is None:
            return "opaque"
        return [self._parts.load(source, name) for source in sources]


def is_address(payload: object) -> bool:
    return _starts(payload, ("http://", "https://"))


def public_part(address: str) -> str:
    """An address without its credentials and query, which often hold a secret."""
    try:
        parts = urlsplit(address.strip())
    except ValueError:
        return "a malformed address"
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"[:200]


def _stated_mime(media: Media) -> str:
    if media.mime or not isinstance(media.payload, str):
        return media.mime
    start = public_part(media.payload) if is_address(media.payload) else media.payload[:100]
    return (mimetypes.guess_type(start)[0] or "").lower()


def _starts(payload: object, prefixes: tuple[str, ...]) -> bool:
    return isinstance(payload, str) and payload[:100].lstrip().lower().startswith(prefixes)


def _footprint(picture: Picture) -> int:
    pixels = picture.image.width * picture.image.height
    return 4 * pixels + 3 * len(picture.file or b"") + _DERIVED_BYTES
