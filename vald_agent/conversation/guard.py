"""One guarded turn, for the chat model, the middleware and the server alike."""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from vald_agent.conversation.find import find_attachments, question_in
from vald_agent.conversation.pins import FolderStore, MemoryStore, Pins, Store
from vald_agent.conversation.reader import Reader, Resolver
from vald_agent.conversation.transcript import Transcript
from vald_agent.deadline import Deadline
from vald_agent.errors import TooLarge
from vald_agent.graph.request import Request, Shown
from vald_agent.graph.verdicts import unchecked, with_unchecked
from vald_agent.images.pdf import Pdf
from vald_agent.images.picture import Picture
from vald_agent.models.protocols import Reply
from vald_agent.result import PictureCheck, Result
from vald_agent.vald import Vald

Respond = Callable[[Sequence[Sequence[Any]], bool], list[Reply]]
"""Answers each conversation. The second argument says that the one reply may be streamed."""


@dataclass(frozen=True, kw_only=True)
class Host:
    """What the caller lends to a turn."""

    in_process: bool = False
    """The model takes `Picture` objects in place of blocks."""
    may_vote: bool = True
    schemas: Callable[[], Sequence[Any]] = tuple
    trusted_ids: Container[str] = ()
    """Provider files whose pixels we restored ourselves."""
    make_room: Callable[[int], None] = lambda pixels: None
    """Returns once the turn may decode that many pixels."""
    thread_id: str | None = None
    pins: Mapping[str, Any] = field(default_factory=dict)
    """What earlier turns left in the thread's own state."""
    context: Any = None
    on_progress: Callable[[dict[str, Any]], None] | None = None
    on_check: Callable[[Picture, PictureCheck], None] | None = None


@dataclass(frozen=True)
class Turn:
    result: Result | None
    """None if the conversation holds no picture."""
    reply: Reply | None = None
    """The model's own reply, unless the words are ours."""
    text: str = ""
    """Our words: an LLM consolidator's answer, or the refusal."""
    refused: bool = False
    pins: dict[str, Any] = field(default_factory=dict)
    """What to add to the thread's own state."""


class Guard:
    def __init__(
        self,
        vald: Vald,
        store: Store | None = None,
        resolver: Resolver | None = None,
        *,
        counts_pictures: bool = True,
    ) -> None:
        self.vald, self._reader = vald, Reader(vald.parts, resolver)
        self._counts_pictures, shared = counts_pictures, vald.config.verdict_store
        if store is None:
            store = FolderStore(shared) if shared else MemoryStore()
        self._store = store

    def read(self, payload: str, name: str) -> Picture | Pdf:
        """What is in a data URL, base64 or address."""
        return self.vald.parts.read(self._reader.content(payload, name), name)

    def turn(self, messages: Sequence[Any], respond: Respond, host: Host | None = None) -> Turn:
        with Deadline(self.vald.config.deadline).in_force():
            return self._turn(messages, respond, host or Host())

    def _turn(self, messages: Sequence[Any], respond: Respond, host: Host) -> Turn:
        config, parts = self.vald.config, self.vald.parts
        watching = self.vald.plan.watching
        if not (found := find_attachments(messages)):
            return Turn(None, respond([messages], True)[0])
        count = sum(attachment.current for attachment in found)
        if count > config.max_pictures and self._counts_pictures and not watching:
            raise TooLarge(f"{count} new pictures is over the limit of {config.max_pictures}.")
        transcript = Transcript(messages, host.in_process)
        transcript.take(found, self._reader, config, host.trusted_ids, host.make_room)

        unseen = [*transcript.opaque, *(attachment for attachment, _ in transcript.unreadable)]
        passed = (
            unseen if watching else transcript.opaque if config.attachments == "unchecked" else []
        )
        left_out = [] if watching else unseen[len(passed) :]
        if blocked := [
            attachment for attachment in transcript.opaque if attachment.new and not passed
        ]:
            why = (
                f"{blocked[0].name} was blocked: it can carry pixels that cannot be checked. "
                "Set attachments='unchecked' to pass it, or resolve_attachment to check it."
            )
            return Turn(unchecked(parts, why), text=config.refusal, refused=True)

        def show(batch: Sequence[Shown], final: bool) -> list[Reply]:
            if watching and not host.in_process:
                return respond([messages], final)
            return respond([transcript.showing(each, left_out=left_out) for each in batch], final)

        if not transcript.pictures:
            causes = (str(error) for _, error in transcript.unreadable)
            result = unchecked(parts, next(causes, "No attachment could be checked."))
            return Turn(result if unseen else None, show([[]], True)[0])
        result, reply, pins = self._run(transcript, show, host)
        refused = reply is None and result.answer is None
        text = "" if reply else config.refusal if refused else result.answer
        if notes := [str(error) for attachment, error in transcript.unreadable if attachment.new]:
            result = result.replace(
                explanation=" ".join([*notes, result.explanation or ""]).strip()
            )
        return Turn(with_unchecked(result) if passed else result, reply, text or "", refused, pins)

    def _run(
        self,
        transcript: Transcript,
        show: Callable[[Sequence[Shown], bool], list[Reply]],
        host: Host,
    ) -> tuple[Result, Reply | None, dict[str, Any]]:
        detector = self.vald.parts.detector
        pins = Pins(
            self._store,
            detector.name if detector else "",
            host.thread_id,
            transcript.text_beside_pictures,
            host.pins,
        )
        request = Request(
            transcript.pictures,
            question_in(transcript.messages),
            show,
            pins,
            may_vote=host.may_vote,
            schemas=host.schemas,
            on_progress=host.on_progress or (lambda event: None),
            on_check=host.on_check,
            host_context=host.context,
        )
        result, reply = self.vald.run(request)
        if reply is None and result.answer is not None and result.consolidated_by != "llm":
            # The run was resumed from a checkpoint, which does not hold the model's replies.
            result, reply = self.vald.run(request)
        return result, reply, pins.updates
