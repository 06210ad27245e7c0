"""The models that a guarded conversation can go to."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol

from langchain_core.messages import AIMessage, BaseMessage, convert_to_openai_messages
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import ContextThreadPoolExecutor, var_child_runnable_config
from langsmith import get_tracing_context, tracing_context

from vald_agent.images.picture import Picture
from vald_agent.integrations.blocks import Block, Media, map_media
from vald_agent.models.protocols import Conversation, OnText, Reply
from vald_agent.parts import Parts
from vald_agent.result import Usage
from vald_agent.steps import gather

Messages = Sequence[BaseMessage]


class Target(Protocol):
    @property
    def takes_any_block(self) -> bool:
        """Whether it could read the caller's messages without our help."""
        ...

    def url_of(self, picture: Picture) -> str: ...

    def send(self, batch: Sequence[Messages], final: bool) -> list[Reply]: ...

    async def asend(self, batch: Sequence[Messages], final: bool) -> list[Reply]: ...


@dataclass
class OwnModel:
    """The model that Config's `vlm` names."""

    parts: Parts
    options: dict[str, Any]
    on_text: OnText | None
    takes_any_block: bool = False
    _by_url: dict[str, Picture] = field(default_factory=dict)

    def url_of(self, picture: Picture) -> str:
        if self.parts.is_hosted:
            return picture.data_url
        # In process, the decoded picture itself goes in: encoding it would be wasted.
        self._by_url[f"picture:{picture.sha256}"] = picture
        return f"picture:{picture.sha256}"

    def send(self, batch: Sequence[Messages], final: bool) -> list[Reply]:
        on_text = self.on_text if final else None
        return self.parts.vlm.generate(list(map(self._convert, batch)), on_text, **self.options)

    async def asend(self, batch: Sequence[Messages], final: bool) -> list[Reply]:
        vlm = await asyncio.to_thread(lambda: self.parts.vlm)  # The first use loads it.
        on_text = self.on_text if final else None
        return await vlm.agenerate(list(map(self._convert, batch)), on_text, **self.options)

    def _convert(self, messages: Messages) -> Conversation:
        def restore(media: Media) -> list[Any]:
            found = isinstance(media.payload, str) and self._by_url.get(media.payload)
            return [found or media.block]

        plain = [_with_block_form(message) for message in messages]
        return [
            message | {"content": map_media(message["content"], restore)}
            for message in convert_to_openai_messages(plain)
        ]


@dataclass
class ForeignModel:
    """A LangChain model or an agent's model call, which may have listeners of its own."""

    invoke: Callable[[Messages, bool], Reply]
    ainvoke: Callable[[Messages, bool], Awaitable[Reply]]
    concurrency: int
    host_sees_final: bool
    takes_any_block: bool = True

    def __post_init__(self) -> None:
        self._config = var_child_runnable_config.get() or RunnableConfig()
        self._tracing = get_tracing_context()

    def url_of(self, picture: Picture) -> str:
        return picture.data_url

    def send(self, batch: Sequence[Messages], final: bool) -> list[Reply]:
        with self._context(final):
            if len(batch) == 1:
                return [self.invoke(batch[0], final)]
            with ContextThreadPoolExecutor(self.concurrency) as pool:
                return list(pool.map(lambda messages: self.invoke(messages, final), batch))

    async def asend(self, batch: Sequence[Messages], final: bool) -> list[Reply]:
        with self._context(final):
            return await gather(lambda each: self.ainvoke(each, final), batch, self.concurrency)

    def _context(self, final: bool) -> AbstractContextManager[None]:
        if final and self.host_sees_final:
            return _running_under(self._config, self._tracing)
        # A `nostream` tag would not keep a view's picture and reply out of events and traces.
        return _running_under(
            {**self._config, "callbacks": None}, {"enabled": False, "parent": False}
        )


def as_reply(message: AIMessage, native: Any) -> Reply:
    tokens: dict[str, Any] = dict(message.usage_metadata or {})
    usage = Usage(
        calls=1,
        input_tokens=tokens.get("input_tokens", 0),
        output_tokens=tokens.get("output_tokens", 0),
        cost=None,
    )
    calls = [*message.tool_calls, *message.invalid_tool_calls]
    return Reply(str(message.text), calls, usage, native=native)


@contextmanager
def _running_under(config: RunnableConfig, tracing: dict[str, Any]) -> Iterator[None]:
    token = var_child_runnable_config.set(config)
    try:
        with tracing_context(**tracing):
            yield
    finally:
        var_child_runnable_config.reset(token)


def _with_block_form(message: BaseMessage) -> BaseMessage:
    """Rewrites the picture blocks of OpenAI's Responses API, which the converter refuses."""

    def rewrite(media: Media) -> list[Block]:
        if media.block.get("type") in ("input_image", "computer_screenshot") and media.payload:
            return [{"type": "image_url", "image_url": {"url": media.payload}}]
        return [media.block]

    return message.model_copy(update={"content": map_media(message.content, rewrite)})
