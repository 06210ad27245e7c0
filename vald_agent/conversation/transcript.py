"""A conversation with its attachments read."""

from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from vald_agent.config import Config
from vald_agent.conversation.find import Attachment, text_of
from vald_agent.conversation.reader import Decode, Reader
from vald_agent.conversation.swap import REMOVED, Piece, swapped
from vald_agent.errors import ImageError
from vald_agent.graph.given import Given
from vald_agent.graph.request import Shown
from vald_agent.images.budget import Budget
from vald_agent.waiting import stop_if_caller_left

# History that this process has not met must be read too, and a stranger can invent any amount.
_HISTORY_TURNS = 4


@dataclass
class Transcript:
    messages: Sequence[Any]
    in_process: bool
    read: list[tuple[Attachment, list[Given]]] = field(default_factory=list)
    opaque: list[Attachment] = field(default_factory=list)
    unreadable: list[tuple[Attachment, ImageError]] = field(default_factory=list)

    def take(
        self,
        found: Sequence[Attachment],
        reader: Reader,
        config: Config,
        trusted: Container[str],
        make_room: Callable[[int], None],
    ) -> None:
        """Every header is held against the limits before any picture is decoded."""
        new = Budget(config.max_pixels, config.max_bytes)
        history = Budget(_HISTORY_TURNS * config.max_pixels, _HISTORY_TURNS * config.max_bytes)
        decoders: list[tuple[Attachment, Decode]] = []
        for attachment in reversed(found):  # If history is past its limit, the oldest gives way.
            value, budget = attachment.place.value, new if attachment.new else history
            if attachment.kind == "opaque" and isinstance(value, str) and value in trusted:
                continue
            with self._noting_failure(attachment, config):
                if decode := reader.read(attachment, budget, in_process=self.in_process):
                    decoders.insert(0, (attachment, decode))
                else:
                    self.opaque.insert(0, attachment)
        make_room(new.pixels + history.largest)  # History is decoded one picture at a time.
        for attachment, decode in decoders:
            with self._noting_failure(attachment, config):
                self.read.append((attachment, decode()))

    @property
    def pictures(self) -> list[Given]:
        return [given for _, pictures in self.read for given in pictures]

    @property
    def text_beside_pictures(self) -> dict[str, str]:
        texts = {at: text_of(self.messages[at]) for at in {a.message for a, _ in self.read}}
        pairs = reversed(self.read)
        return {given.sha256: texts[a.message] for a, pictures in pairs for given in pictures}

    def showing(self, shown: Shown, *, left_out: Sequence[Attachment]) -> list[Any]:
        copies = iter(shown)
        changes: list[tuple[Attachment, Sequence[Piece]]] = [(a, [REMOVED]) for a in left_out]
        for attachment, pictures in self.read:
            pieces: list[Piece] = []
            for given in pictures:
                copy = next(copies)
                pieces += [copy, *given.text_layer] if copy else [REMOVED]
            changes.append((attachment, pieces or [REMOVED]))
        return swapped(self.messages, changes, in_process=self.in_process)

    @contextmanager
    def _noting_failure(self, attachment: Attachment, config: Config) -> Iterator[None]:
        """A picture that cannot be read fails its own turn, and no later one."""
        stop_if_caller_left()
        try:
            yield
        except ImageError as error:
            if attachment.current and config.on_flagged != "monitor":
                raise
            self.unreadable.append((attachment, error))
