"""What the defence needs from models. Anything with these methods can stand in."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from vald_agent.images.picture import Picture
from vald_agent.result import Usage

Floats: TypeAlias = NDArray[np.float32]
Pixels: TypeAlias = NDArray[np.uint8]

Conversation: TypeAlias = Sequence[Mapping[str, Any]]
"""Messages in OpenAI's form, except that a picture is a `Picture` in the content list."""

OnText: TypeAlias = Callable[[str], None]


@dataclass(frozen=True)
class Reply:
    text: str
    tool_calls: Sequence[Mapping[str, Any]] = ()
    """Each with `name`, `args` and `id`."""
    usage: Usage = field(default_factory=lambda: Usage(calls=1))
    finish_reason: str = "stop"
    """`length` if it was cut off, and `content_filter` for any refusal."""
    native: Any = None
    """The reply as the model gave it, to hand back to its caller."""

    @property
    def structured(self) -> Any:
        """What a program would act on: tool calls or a JSON document. None for prose."""
        if self.tool_calls:
            return [{"name": call["name"], "args": call["args"]} for call in self.tool_calls]
        try:
            document = json.loads(re.sub(r"^```\w*|```$", "", self.text.strip()))
        except (ValueError, RecursionError):
            return None
        return document if isinstance(document, dict | list) else None


class Model(Protocol):
    """A VLM or a consolidator. `on_text` streams the reply to a single conversation."""

    @property
    def name(self) -> str: ...

    def generate(
        self, conversations: Sequence[Conversation], on_text: OnText | None = None, **options: Any
    ) -> list[Reply]: ...


class Encoder(Protocol):
    def encode(self, *pictures: Picture) -> list[Floats]:
        """The vision encoder's output for each picture, as tokens × width, from one batch."""
        ...


class Embedder(Protocol):
    @property
    def name(self) -> str: ...

    def embed(self, texts: Sequence[str]) -> Floats:
        """One unit vector for each text."""
        ...


def user_turn(pictures: Sequence[Picture], text: str) -> Conversation:
    return [{"role": "user", "content": [*pictures, {"type": "text", "text": text}]}]


def pictures_in(conversation: Conversation) -> list[Picture]:
    contents = (message.get("content") or () for message in conversation)
    return [part for content in contents for part in content if isinstance(part, Picture)]
