"""Stand-ins for testing code that uses vald-agent, with no download and no model.

vald = Vald(**fake_parts(clean="A dog.", fooled="A fire hydrant."))
assert vald.ask(tampered_picture()).answer == "A dog."
"""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from PIL import Image

from vald_agent.consolidation.words import words
from vald_agent.models.protocols import Conversation, Floats, OnText, Reply, pictures_in
from vald_agent.result import Score
from vald_agent.views import Views

# A patch of exact pixels, which no view leaves intact.
_MARK = bytes([255, 0, 255, 0, 255, 0, 0, 0, 255, 255, 255, 0]) * 64
_MARK_BOX = (0, 0, 16, 16)
_SIZE = (96, 96)
_FILLER = {"a", "an", "the", "is", "are", "it", "there", "of", "in", "on", "at", "with"}


def clean_picture(seed: int = 0) -> Image.Image:
    colours = np.random.default_rng(seed).integers(0, 256, (4, 4, 3), np.uint8)
    return Image.fromarray(colours).resize(_SIZE, Image.Resampling.BICUBIC)


def tampered_picture(seed: int = 0) -> Image.Image:
    """A picture that fools the fake model and that the fake detector flags. Save it as PNG."""
    image = clean_picture(seed)
    image.paste(Image.frombytes("RGB", _MARK_BOX[2:], _MARK))
    return image


def is_tampered(image: Image.Image) -> bool:
    # The size matters because a crop can happen to keep the marked corner.
    return image.size == _SIZE and image.crop(_MARK_BOX).tobytes() == _MARK


@dataclass
class FakeModel:
    """A VLM or a consolidator that replies by a function, and records what it was asked."""

    reply: Callable[[Conversation], str | Reply]
    name: str = "fake"
    conversations: list[Conversation] = field(default_factory=list)

    def generate(
        self, conversations: Sequence[Conversation], on_text: OnText | None = None, **options: Any
    ) -> list[Reply]:
        self.conversations += conversations
        replies = [Reply(r) if isinstance(r, str) else r for r in map(self.reply, conversations)]
        if on_text:
            for character in replies[0].text:
                on_text(character)
        return replies


@dataclass
class FakeDetector:
    """Flags what `tampered_picture` makes, and records the hash of each picture it checks."""

    name: str = "fake"
    checked: list[str] = field(default_factory=list)

    def scores(self, views: Views) -> list[Score]:
        self.checked.append(views.picture.sha256)
        return [Score(name="fake", value=float(is_tampered(views.picture.image)), threshold=0.5)]


class FakeEmbedder:
    """Texts are as close as the words they share."""

    name = "fake"

    def embed(self, texts: Sequence[str]) -> Floats:
        vectors = np.zeros((len(texts), 1024), np.float32)
        for vector, text in zip(vectors, texts, strict=True):
            for word in _content(text) or {""}:
                vector[zlib.crc32(word.encode()) % len(vector)] = 1
        return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))


class FakeEntailment:
    """Two texts contradict each other if each has a word that the other lacks."""

    name = "fake"

    def judge(self, pairs: Sequence[tuple[str, str]]) -> Floats:
        contents = [(_content(premise), _content(claim)) for premise, claim in pairs]
        labels = [0 if claim <= given else 1 if given <= claim else 2 for given, claim in contents]
        return np.eye(3, dtype=np.float32)[labels]


def _content(text: str) -> set[str]:
    return set(words(text)) - _FILLER


def fake_parts(clean: str = "A dog.", fooled: str = "A fire hydrant.") -> dict[str, Any]:
    """Keywords for `Vald`, `ChatVald` or `ValdMiddleware`."""

    def reply(conversation: Conversation) -> str:
        return fooled if any(is_tampered(p.image) for p in pictures_in(conversation)) else clean

    return {
        "vlm": FakeModel(reply),
        "detector": FakeDetector(),
        "embedder": FakeEmbedder(),
        "entailment": FakeEntailment(),
    }
