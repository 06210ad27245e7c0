"""Taking a request's messages through the guard, for the gateway and our own model alike."""

import asyncio
import logging
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from contextvars import Context
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

from starlette.exceptions import HTTPException
from starlette.requests import Request

from vald_agent.conversation.find import Attachment, find_attachments
from vald_agent.conversation.guard import Guard, Host
from vald_agent.errors import ValdError
from vald_agent.models.protocols import Reply
from vald_agent.result import Result, Usage
from vald_agent.server.audit import Audit
from vald_agent.server.capacity import Cores, Pixels, Places
from vald_agent.server.metrics import Metrics
from vald_agent.vald import Vald
from vald_agent.waiting import in_thread, stop_if_caller_left

T = TypeVar("T")
Vote = Callable[[Sequence[Sequence[Any]]], list[Reply]]
"""Asks the model about each view of the messages. It runs in the guard's thread."""

_QUICK_BYTES = 200_000


@dataclass(frozen=True)
class Checked:
    """Exactly one of `messages`, `chosen` and `ours` is set."""

    result: Result | None
    messages: Sequence[Any] | None = None
    """What to send to the model, whose reply then goes to the client."""
    chosen: Reply | None = None
    """The reply that won a vote."""
    ours: Reply | None = None
    """A refusal, or a consolidator's answer."""


@dataclass(frozen=True)
class _Unsent:
    messages: Sequence[Any] = field(repr=False)


class Checker:
    def __init__(self, vald: Vald, metrics: Metrics) -> None:
        self.vald, self.config, self.audit = vald, vald.config, Audit(vald.config)
        self.watching = vald.config.on_flagged == "monitor"
        self._guard, self._metrics = Guard(vald), metrics
        self._places, self._cores = Places(vald.config.max_queue), Cores()
        self._pixels = Pixels(vald.config.max_pixels, vald.config.deadline)
        self._beside: set[asyncio.Task[None]] = set()

    async def check(
        self,
        request: Request,
        messages: Sequence[Any],
        vote: Vote | None = None,
        *,
        in_process: bool = False,
        trusted_ids: Container[str] = (),
        schemas: Sequence[Any] = (),
    ) -> Checked:
        """Without `vote`, a flagged picture gets one firm copy."""
        if not (found := await at_once_if_small(request, lambda: find_attachments(messages))):
            return Checked(None, messages)
        host = Host(
            in_process=in_process,
            may_vote=vote is not None,
            schemas=lambda: schemas,
            trusted_ids=trusted_ids,
            on_check=partial(self.audit.checked, request.state.id),
        )
        checked = await in_thread(lambda: self._turn(messages, found, vote, host))
        self._note(request.state.id, found, checked.result)
        self.label(request, checked.result)
        return checked

    def watch(self, request: Request, read: Callable[[], Sequence[Any]]) -> None:
        """Checks beside the call: the client neither waits for it nor learns how it went."""
        request_id = request.state.id
        host = Host(may_vote=False, on_check=partial(self.audit.checked, request_id))

        def look() -> None:
            messages = read()
            if found := find_attachments(messages):
                result = self._turn(messages, found, None, host).result
                self._note(request_id, found, result)
                self._metrics.record(result)

        async def beside() -> None:
            try:
                await in_thread(look)
            except (HTTPException, ValdError) as error:
                busy = isinstance(error, HTTPException) and error.status_code == 429
                self.audit.unchecked(request_id, "busy" if busy else "unreadable")
            except Exception:
                logging.getLogger("vald_agent").exception("A check failed.")
                self.audit.unchecked(request_id, "failed")

        task = asyncio.create_task(beside(), context=Context())
        self._beside.add(task)
        task.add_done_callback(self._beside.discard)

    async def finish(self) -> None:
        await asyncio.gather(*self._beside)

    def label(self, request: Request, result: Result | None) -> None:
        self._metrics.record(result)
        request.state.verdict = result.verdict if result else "unchecked"

    @contextmanager
    def working(self, *, fetches: bool) -> Iterator[Callable[[int], None]]:
        """Held by the thread, not the request, so that work counts until it has really stopped.

        What `fetches` mostly waits, and a slow address must not keep others from the cores.
        Gives the function to call, once, with the pixels that are about to be decoded.
        """

        def make_room(pixels: int) -> None:
            # Those who hold the pixels may need a core to finish.
            with nullcontext() if fetches else self._cores.lent():
                held.enter_context(self._pixels.some(pixels))

        with self._places.one(), nullcontext() if fetches else self._cores, ExitStack() as held:
            stop_if_caller_left()
            yield make_room

    def _turn(
        self, messages: Sequence[Any], found: list[Attachment], vote: Vote | None, host: Host
    ) -> Checked:
        fetches = any(attachment.kind == "address" for attachment in found)

        def respond(batch: Sequence[Sequence[Any]], final: bool) -> list[Reply]:
            if final or not vote:  # The call can wait until the thread and its pixels are gone.
                return [Reply("", native=_Unsent(batch[0]))]
            with nullcontext() if fetches else self._cores.lent():
                return vote(batch)

        with self.working(fetches=fetches) as make_room:
            turn = self._guard.turn(messages, respond, replace(host, make_room=make_room))
        if turn.reply is None:
            ending = "content_filter" if turn.refused else "stop"
            spent = turn.result.usage if turn.result else Usage()
            return Checked(turn.result, ours=Reply(turn.text, (), spent, ending))
        if isinstance(turn.reply.native, _Unsent):
            return Checked(turn.result, turn.reply.native.messages)
        return Checked(turn.result, chosen=turn.reply)

    def _note(self, request_id: str, found: list[Attachment], result: Result | None) -> None:
        """Pictures have their lines already. This is for what could not be checked."""
        opaque = any(a.new and a.kind == "opaque" for a in found)
        if result and (opaque or self.watching) and len(result.pictures) < len(found):
            self.audit.unchecked(request_id, "attachment")


def public_verdict(result: Result | None) -> dict[str, Any]:
    """No scores, views or seed: they would tell an attacker how close they came."""
    checks = result.pictures if result else []
    public = {"sha256", "verdict", "page"}
    pictures = [check.model_dump(include=public, exclude_none=True) for check in checks]
    return {"verdict": result.verdict if result else "unchecked", "pictures": pictures}


async def at_once_if_small(request: Request, work: Callable[[], T]) -> T:
    """A thread costs more than reading a small request, and a large one would stall the rest."""
    small = len(request.state.content) < _QUICK_BYTES and "content-encoding" not in request.headers
    return work() if small else await in_thread(work)
