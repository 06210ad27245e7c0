"""Finished work, kept by content, so that ablations share it and a killed run resumes."""

import hashlib
import io
import json
import sqlite3
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np
from cachetools import LRUCache, cached
from pydantic import TypeAdapter

from vald_agent.detection.consistency import pool
from vald_agent.images.picture import Picture
from vald_agent.models.protocols import Conversation, Encoder, Floats, Model, OnText, Reply

_REPLY = TypeAdapter(Reply)


@cached(LRUCache(32), key=repr)
def _shared(picture: Picture) -> Picture:
    """One object for equal pictures, as a local model keeps features for as long as the object."""
    return picture


def _with_shared_pictures(conversation: Conversation) -> Conversation:
    def parts(content: Any) -> Any:
        if isinstance(content, str):
            return content
        return [_shared(part) if isinstance(part, Picture) else part for part in content]

    return [{**turn, "content": parts(turn["content"])} for turn in conversation]


def key_of(*content: object) -> str:
    # A picture's repr is its hash.
    return hashlib.sha256(json.dumps(content, sort_keys=True, default=repr).encode()).hexdigest()


@cache
def code_key(*folders: str) -> str:
    """Changes with the code and weights in these folders of the package, or in all of it."""
    package = Path(__file__).parents[1]
    found = (path for folder in folders or [""] for path in sorted((package / folder).rglob("*")))
    files = (path for path in found if path.suffix in (".py", ".json", ".safetensors"))
    return key_of([hashlib.sha256(path.read_bytes()).hexdigest() for path in files])


class Cache:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        with self._connect() as database:
            database.execute("CREATE TABLE IF NOT EXISTS work (key TEXT PRIMARY KEY, value BLOB)")

    def get(self, key: str) -> bytes | None:
        with self._connect() as database:
            row = database.execute("SELECT value FROM work WHERE key = ?", [key]).fetchone()
        return row[0] if row else None

    def put(self, entries: Mapping[str, bytes]) -> None:
        with self._connect() as database, database:
            database.executemany("INSERT OR REPLACE INTO work VALUES (?, ?)", entries.items())

    def remember(self, key: str, make: Callable[[], bytes]) -> bytes:
        if (value := self.get(key)) is None:
            value = make()
            self.put({key: value})
        return value

    def _connect(self) -> closing[sqlite3.Connection]:
        return closing(sqlite3.connect(self.folder / "work.sqlite", timeout=60))


@dataclass
class CachedModel:
    """Loads its model only when it is asked something new."""

    name: str
    load: Callable[[], Model]
    cache: Cache
    identity: object
    """Whatever, besides the name, changes the model's replies."""

    @cached_property
    def _model(self) -> Model:
        return self.load()

    def generate(
        self, conversations: Sequence[Conversation], on_text: OnText | None = None, **options: Any
    ) -> list[Reply]:
        keys = [key_of(self.name, self.identity, each, options) for each in conversations]
        new = {k: c for k, c in zip(keys, conversations, strict=True) if not self.cache.get(k)}
        if new:
            replies = self._model.generate(
                list(map(_with_shared_pictures, new.values())), **options
            )
            stored = (_REPLY.dump_json(replace(reply, native=None)) for reply in replies)
            self.cache.put(dict(zip(new, stored, strict=True)))
        return [_REPLY.validate_json(self.cache.get(key) or b"") for key in keys]

    def encode(self, picture: Picture) -> Floats:
        def pooled() -> bytes:
            """Eq. 1 reads only the pooled tokens, which are far smaller."""
            buffer = io.BytesIO()
            np.save(buffer, pool(cast(Encoder, self._model).encode(_shared(picture)))[None])
            return buffer.getvalue()

        stored = self.cache.remember(key_of(self.name, self.identity, picture), pooled)
        return np.asarray(np.load(io.BytesIO(stored)))
