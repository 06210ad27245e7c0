"""Answering chat completions with the configured model."""

import asyncio
import time
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass, field
from typing import Any

from starlette.requests import Request

from vald_agent.conversation.tools import schemas_in
from vald_agent.deadline import Deadline
from vald_agent.models.completions import write_completion
from vald_agent.models.protocols import Reply
from vald_agent.server.checker import Checked, Checker, at_once_if_small, public_verdict
from vald_agent.server.dialects.base import Json
from vald_agent.server.dialects.chat import chunk_of, chunks_of
from vald_agent.server.schemas import ChatRequest
from vald_agent.waiting import in_thread

Chunks = AsyncGenerator[Json, None]


@dataclass
class Answer:
    """One request's answer, as a chat completion whatever protocol asked for it."""

    checker: Checker
    options: Json
    checked: Checked = field(init=False)
    started: float = field(default_factory=time.monotonic)

    @classmethod
    async def to(cls, chat: ChatRequest, request: Request, checker: Checker) -> "Answer":
        """Checks the pictures, and votes if it must. Any other call of the model comes later."""
        options, hosted = chat.options(checker.config.max_tokens), checker.vald.parts.is_hosted
        if not hosted:
            options.pop("user", None)  # Only requests with equal options share a batch.
        if not hosted and "max_completion_tokens" in options:
            options["max_tokens"] = options.pop("max_completion_tokens")
        answer, messages = cls(checker, options), await at_once_if_small(request, chat.conversation)
        if checker.watching and hosted:
            checker.watch(request, lambda: messages)
            answer.checked = Checked(None, messages)
        else:
            answer.checked = await checker.check(
                request,
                messages,
                answer._generate,
                in_process=not hosted,
                schemas=schemas_in(options),
            )
        return answer

    @property
    def verdict(self) -> Json:
        return public_verdict(self.checked.result)

    async def whole(self) -> Json:
        if reply := self.checked.chosen or self.checked.ours:
            return self._completion(reply)
        return self._completion(await self._ask())

    async def chunks(self) -> Chunks:
        if self.checked.messages is None:
            for chunk in chunks_of(await self.whole()):
                yield chunk
            return
        loop, hosted = asyncio.get_running_loop(), self.checker.vald.parts.is_hosted
        heard: asyncio.Queue[Any] = asyncio.Queue()
        head = self._completion(Reply(""))

        def hear(piece: Any) -> None:
            loop.call_soon_threadsafe(heard.put_nowait, piece)

        asking = asyncio.create_task(self._ask(**{"on_chunk" if hosted else "on_text": hear}))
        asking.add_done_callback(lambda _: heard.put_nowait(None))
        try:
            while (piece := await heard.get()) is not None:
                yield (
                    piece | {"model": head["model"]}
                    if hosted
                    else chunk_of(head, {"content": piece})
                )
            reply = asking.result()
        finally:
            asking.cancel()
        if not hosted:
            rest = write_completion(
                Reply("", reply.tool_calls, reply.usage, reply.finish_reason), ""
            )
            for chunk in chunks_of(rest | {name: head[name] for name in ("id", "model")}):
                yield chunk

    async def _ask(self, **listener: Any) -> Reply:
        [reply] = await in_thread(lambda: self._generate([self.checked.messages or ()], **listener))
        return reply

    def _generate(self, batch: Sequence[Sequence[Any]], **listener: Any) -> list[Reply]:
        with Deadline(self.checker.config.deadline, self.started).in_force():
            return self.checker.vald.parts.vlm.generate(batch, **listener, **self.options)

    def _completion(self, reply: Reply) -> Json:
        name = self.checker.config.vlm
        return {**reply.native, "model": name} if reply.native else write_completion(reply, name)
