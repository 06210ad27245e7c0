"""Finished work, kept by content, so that ablations share it and a killed run resumes."""

import hashlib
import json
import sqlite3
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
from cachetools import LRUCache, cached
from pydantic import TypeAdapter

from vald_agent.detection.consistency import pool
from vald_agent.images.picture import Picture
from vald_agent.models.protocols import Conversation, Encoder, Floats, Model, OnText, Reply

Item = TypeVar("Item")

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
def code_key(*parts: str) -> str:
    """Changes with the code and weights in these files or folders of the package, or in all."""
    roots = [Path(__file__).parents[1] / part for part in parts or [""]]
    found = (path for root in roots for path in [root, *sorted(root.rglob("*"))])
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

    def remember_each(
        self, keys: Sequence[str], items: Sequence[Item], make: Callable[[list[Item]], list[bytes]]
    ) -> list[bytes]:
        """As `remember`, with one call of `make` for all the items that are missing."""
        values = {key: value for key in keys if (value := self.get(key)) is not None}
        if new := {key: item for key, item in zip(keys, items, strict=True) if key not in values}:
            made = dict(zip(new, make(list(new.values())), strict=True))
            self.put(made)
            values |= made
        return [values[key] for key in keys]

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
        def answer(new: list[Conversation]) -> list[bytes]:
            replies = self._model.generate(list(map(_with_shared_pictures, new)), **options)
            return [_REPLY.dump_json(replace(reply, native=None)) for reply in replies]

        keys = [key_of(self.name, self.identity, each, options) for each in conversations]
        stored = self.cache.remember_each(keys, conversations, answer)
        return [_REPLY.validate_json(each) for each in stored]

    def encode(self, *pictures: Picture) -> list[Floats]:
        def pooled(new: list[Picture]) -> list[bytes]:
            """Eq. 1 reads only the pooled tokens, which are far smaller."""
            encoded = cast(Encoder, self._model).encode(*map(_shared, new))
            return [pool(tokens).astype(np.float32).tobytes() for tokens in encoded]

        keys = [key_of(self.name, self.identity, "pooled", picture) for picture in pictures]
        stored = self.cache.remember_each(keys, pictures, pooled)
        return [np.frombuffer(each, np.float32)[None] for each in stored]
