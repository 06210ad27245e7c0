"""`ChatVald`: a LangChain chat model with the defence inside."""

import uuid
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from typing import Any, Self, cast

from langchain_core.callbacks import BaseCallbackManager, CallbackManager
from langchain_core.callbacks.manager import BaseRunManager
from langchain_core.language_models import BaseChatModel, LangSmithParams, LanguageModelInput
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult, LLMResult
from langchain_core.prompt_values import ChatPromptValue, PromptValue
from langchain_core.runnables import (
    Runnable,
    RunnableBinding,
    RunnableConfig,
    RunnableSequence,
    ensure_config,
)
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import PrivateAttr

from vald_agent.config import Config
from vald_agent.conversation.guard import Guard
from vald_agent.conversation.reader import Resolver
from vald_agent.integrations import own
from vald_agent.integrations.chat_call import ChatCall
from vald_agent.integrations.messages import build_guard
from vald_agent.integrations.redaction import seal
from vald_agent.integrations.streaming import aiterate, iterate
from vald_agent.integrations.structured import structured
from vald_agent.integrations.wrapped import ChatModel, configured, name_of
from vald_agent.vald import Vald
from vald_agent.waiting import in_thread

# What other chat models call these settings.
_USUAL_NAMES = {"max_retries": "retries", "api_key": "vlm_api_key", "base_url": "vlm_api_base"}


class ChatVald(BaseChatModel):
    """Guards the chat model given first, or else the model that `vlm` names.

    Other keywords are those of `Vald`. The verdict is in `response_metadata["vald"]`.
    """

    temperature: float | None = None
    stop: list[str] | None = None
    streaming: bool = False

    _guard: Guard = PrivateAttr()
    _wrapped: ChatModel | None = PrivateAttr()
    _span: BaseCallbackManager | None = PrivateAttr(None)

    def __init__(
        self,
        model: ChatModel | str | None = None,
        *,
        config: Config | None = None,
        resolve_attachment: Resolver | None = None,
        **fields: Any,
    ) -> None:
        inherited = fields.keys() & type(self).model_fields.keys()
        super().__init__(**{name: fields.pop(name) for name in inherited})
        fields = {_USUAL_NAMES.get(name, name): value for name, value in fields.items()}
        chosen = fields.pop("vlm", None) if model is None else model
        wrapped = chosen if isinstance(chosen, Runnable) else None
        if chosen is not None:
            fields["vlm"] = f"langchain/{name_of(chosen)}" if wrapped else chosen
        self.profile = self.profile or getattr(wrapped, "profile", None)
        self._guard = build_guard(config, resolve_attachment, fields)
        self._wrapped = configured(wrapped, self._settings) if wrapped else None

    @property
    def model_name(self) -> str:
        """Agents choose how to ask for structured output by it."""
        return self.vald.config.vlm.removeprefix("langchain/")

    @property
    def _settings(self) -> dict[str, Any]:
        chosen = {"max_tokens": self.vald.config.max_tokens, "temperature": self.temperature}
        return {name: value for name, value in chosen.items() if value is not None}

    @property
    def vald(self) -> Vald:
        return self._guard.vald

    @property
    def _llm_type(self) -> str:
        return "vald"

    @property
    def _identifying_params(self) -> dict[str, Any]:
        # An address can hold credentials.
        addresses = {"vlm_api_base", "consolidator_api_base"}
        return self.vald.config.model_dump(mode="json", exclude=addresses, exclude_defaults=True)

    def _get_ls_params(self, stop: list[str] | None = None, **kwargs: Any) -> LangSmithParams:
        params = super()._get_ls_params(stop or self.stop, **kwargs)
        params["ls_model_name"] = kwargs.get("model") or self.vald.config.vlm
        return params

    def bind_tools(
        self,
        tools: Sequence[dict[str, Any] | type | Callable[..., Any] | BaseTool],
        *,
        tool_choice: Any = None,
        **kwargs: Any,
    ) -> Runnable[LanguageModelInput, AIMessage]:
        if tool_choice is not None:
            kwargs["tool_choice"] = tool_choice if self._wrapped else own.tool_choice(tool_choice)
        if self._wrapped:
            return self._in_place_of(cast(BaseChatModel, self._wrapped).bind_tools(tools, **kwargs))
        strict = kwargs.pop("strict", None)
        schemas = [convert_to_openai_tool(tool, strict=strict) for tool in tools]
        return self.bind(tools=schemas, **kwargs)

    def with_structured_output(
        self, schema: Any = None, *, include_raw: bool = False, **kwargs: Any
    ) -> Runnable[LanguageModelInput, Any]:
        if not self._wrapped:
            return super().with_structured_output(schema, include_raw=include_raw, **kwargs)
        chain = cast(BaseChatModel, self._wrapped).with_structured_output(schema, **kwargs)
        if not isinstance(chain, RunnableSequence):
            raise NotImplementedError(f"{self.model_name} does not parse its output in a chain.")
        first, *rest = chain.steps
        parser = RunnableSequence(*rest) if rest[1:] else rest[0]
        return structured(self._in_place_of(first), parser, include_raw=include_raw)

    def _in_place_of(self, model: ChatModel) -> ChatModel:
        """What the wrapped model made of itself, with the guard where the model stood."""
        if isinstance(model, RunnableBinding):
            return model.model_copy(update={"bound": self._in_place_of(model.bound)})
        guarded = self.model_copy()
        guarded._wrapped = model
        return guarded

    def get_num_tokens_from_messages(self, *arguments: Any, **options: Any) -> int:
        if isinstance(self._wrapped, BaseChatModel):
            return self._wrapped.get_num_tokens_from_messages(*arguments, **options)
        return super().get_num_tokens_from_messages(*arguments, **options)

    def generate(self, messages: list[list[BaseMessage]], *rest: Any, **options: Any) -> LLMResult:
        return super().generate(list(map(seal, messages)), *rest, **options)

    async def agenerate(
        self, messages: list[list[BaseMessage]], *rest: Any, **options: Any
    ) -> LLMResult:
        return await super().agenerate(list(map(seal, messages)), *rest, **options)

    def stream(
        self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any
    ) -> Iterator[AIMessageChunk]:
        model, config = self._knowing_its_span(config)
        return BaseChatModel.stream(model, input, config, **kwargs)

    def astream(
        self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AsyncIterator[AIMessageChunk]:
        model, config = self._knowing_its_span(config)
        return BaseChatModel.astream(model, input, config, **kwargs)

    def _knowing_its_span(self, config: RunnableConfig | None) -> tuple[Self, RunnableConfig]:
        """`stream` hands `_stream` no run manager, without which our spans would be orphans."""
        config = ensure_config(config)
        run_id = config["run_id"] = config.get("run_id") or uuid.uuid4()
        manager = config["callbacks"] = CallbackManager.configure(config.get("callbacks"))
        model = self.model_copy()
        model._span = _below(manager, run_id)
        return model, config

    def _convert_input(self, model_input: LanguageModelInput) -> PromptValue:
        return ChatPromptValue(messages=seal(super()._convert_input(model_input).to_messages()))

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: BaseRunManager | None = None,
        **kwargs: Any,
    ) -> ChatResult:
        message = self._call(messages, stop, run_manager, kwargs).answer()
        return ChatResult(generations=[ChatGeneration(message=message)])

    async def _agenerate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: BaseRunManager | None = None,
        **kwargs: Any,
    ) -> ChatResult:
        message = await in_thread(self._call(messages, stop, run_manager, kwargs, True).answer)
        return ChatResult(generations=[ChatGeneration(message=message)])

    def _stream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: BaseRunManager | None = None,
        **kwargs: Any,
    ) -> Iterator[ChatGenerationChunk]:
        chunks = iterate(self._call(messages, stop, run_manager, kwargs).stream)
        return (ChatGenerationChunk(message=chunk) for chunk in chunks)

    def _astream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: BaseRunManager | None = None,
        **kwargs: Any,
    ) -> AsyncIterator[ChatGenerationChunk]:
        chunks = aiterate(self._call(messages, stop, run_manager, kwargs, True).stream)
        return (ChatGenerationChunk(message=chunk) async for chunk in chunks)

    def _call(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None,
        run: BaseRunManager | None,
        given: dict[str, Any],
        on_loop: bool = False,
    ) -> ChatCall:
        options = ({} if self._wrapped else self._settings) | given
        options.pop("stream", None)
        if stop := stop or self.stop:
            options["stop"] = stop
        span = _below(run, run.run_id) if run else self._span
        return ChatCall(self._guard, self._wrapped, messages, options, span, on_loop)


def _below(parent: BaseCallbackManager | BaseRunManager, run_id: uuid.UUID) -> BaseCallbackManager:
    handlers = parent.inheritable_handlers
    return CallbackManager(list(handlers), list(handlers), run_id)
