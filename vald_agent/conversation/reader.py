"""From an attachment to its pictures, without doing again what an earlier turn did."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from vald_agent.conversation.find import Attachment
from vald_agent.conversation.payloads import holding, is_address, is_data_url
from vald_agent.errors import ImageError, TooLarge
from vald_agent.graph.given import Given, Reading, Recent
from vald_agent.images.budget import Budget
from vald_agent.images.fetch import fetch
from vald_agent.images.load import Source
from vald_agent.images.pdf import Pdf
from vald_agent.images.picture import Picture
from vald_agent.images.sources import read_inline
from vald_agent.parts import Parts

Resolver = Callable[[Mapping[str, Any]], Sequence[Source] | None]
"""Gives the pictures to check and send in an attachment's place, or None if it cannot."""

Decode = Callable[[], list[Given]]


class _Seen(NamedTuple):
    sha256: str
    pixels: int
    fetched: bytes | None


class Reader:
    def __init__(self, parts: Parts, resolver: Resolver | None) -> None:
        self._parts, self._resolver, self._recent = parts, resolver, Recent()

    def read(self, attachment: Attachment, budget: Budget, *, in_process: bool) -> Decode | None:
        """Reads headers only, and gives a function that decodes. None if it is opaque."""
        value, name, new = attachment.place.value, attachment.name, attachment.new
        fit = self._parts.fit if in_process else None
        reading = Reading(self._parts.config, fit, in_process, self._recent)

        def holding_pixels(source: Source) -> Given:
            picture = self._parts.load(source, name)
            return Given(picture.sha256, name, picture, reading, new)

        if (sources := self._resolve(attachment)) is not None:
            return lambda: list(map(holding_pixels, sources))
        if attachment.kind == "opaque":
            return None
        if not isinstance(value, str | bytes):
            return lambda: [holding_pixels(self.load(value, name))]

        key = hashlib.sha256(value.encode(errors="replace") if isinstance(value, str) else value)
        # An address that is sent again may show something else by now.
        known = None if new else self._recent.get(key.digest())
        if isinstance(known, str):
            raise ImageError(known)
        if known:
            held = known.pages if isinstance(known, Pdf) else [known]
            budget.may_decode(max(each.pixels for each in held))
            return lambda: self._deferred(attachment, known, reading)
        budget.check(name)  # Once it is spent, nothing more is fetched.
        with self._remembering_failure(key.digest()):
            content = self.content(value, name)
            if attachment.kind == "pdf":
                pdf = self._parts.read_pdf(content, name)
                budget.spend(pdf, name)
                self._recent.put(key.digest(), pdf, len(content))
                return lambda: self._deferred(attachment, pdf, reading)
            pixels = budget.spend(content, name)

        def decode() -> list[Given]:
            with self._remembering_failure(key.digest()):
                given = holding_pixels(content)
            seen = _Seen(given.sha256, pixels, content if is_address(value) else None)
            self._recent.put(key.digest(), seen, len(seen.fetched or b""))
            return [given] if new else self._deferred(attachment, seen, reading)

        return decode

    def load(self, payload: Any, name: str) -> Picture:
        source = self.content(payload, name) if isinstance(payload, str) else payload
        return self._parts.load(source, name, open_paths=False)

    def content(self, payload: str | bytes, name: str) -> bytes:
        if isinstance(payload, bytes):
            return payload
        if is_address(payload):
            return fetch(payload.strip(), name, self._parts.config)
        if not is_data_url(payload) and holding(payload) not in ("picture", "pdf"):
            raise ImageError(f"{name} is not a picture. A path in a message is never opened.")
        return read_inline(payload, name, self._parts.config.max_bytes)

    def _resolve(self, attachment: Attachment) -> Sequence[Source] | None:
        wanted = attachment.kind in ("pdf", "opaque") and attachment.place.layers
        return self._resolver(attachment.place.layers[0]) if self._resolver and wanted else None

    def _deferred(self, attachment: Attachment, seen: _Seen | Pdf, reading: Reading) -> list[Given]:
        if isinstance(seen, Pdf):
            return [Given.of_page(page, reading, new=attachment.new) for page in seen.pages]

        def load() -> Picture:
            return self.load(seen.fetched or attachment.place.value, attachment.name)

        return [Given(seen.sha256, attachment.name, load, reading, attachment.new)]

    @contextmanager
    def _remembering_failure(self, key: bytes) -> Iterator[None]:
        """So that no later turn waits for an expired address again."""
        try:
            yield
        except ImageError as error:
            if not isinstance(error, TooLarge):  # That depends on what else the request holds.
                self._recent.put(key, str(error))
            raise
