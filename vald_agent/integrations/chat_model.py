"""`ChatVald`: a LangChain chat model with the defence inside."""

import uuid
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from typing import Any, Self

from langchain_core.callbacks import BaseCallbackManager, CallbackManager
from langchain_core.callbacks.manager import BaseRunManager
from langchain_core.language_models import BaseChatModel, LangSmithParams, LanguageModelInput
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.prompt_values import ChatPromptValue, PromptValue
from langchain_core.runnables import Runnable, RunnableConfig, ensure_config
from langchain_core.stores import ByteStore
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import PrivateAttr

from vald_agent.config import Config
from vald_agent.integrations.guard import Guard, Host
from vald_agent.integrations.reader import Resolver
from vald_agent.integrations.redaction import seal, unseal
from vald_agent.integrations.replies import to_message
from vald_agent.integrations.streaming import aiterate, iterate
from vald_agent.integrations.targets import OwnModel, Target
from vald_agent.integrations.wrapped import ChatModel, Emit, as_chunk, wrapped_target
from vald_agent.steps import Steps, adrive, drive
from vald_agent.vald import Vald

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
        verdict_store: ByteStore | None = None,
        resolve_attachment: Resolver | None = None,
        **fields: Any,
    ) -> None:
        own = fields.keys() & type(self).model_fields.keys()
        super().__init__(**{name: fields.pop(name) for name in own})
        fields = {_USUAL_NAMES.get(name, name): value for name, value in fields.items()}
        chosen = fields.pop("vlm", None) if model is None else model
        self._wrapped = chosen if isinstance(chosen, Runnable) else None
        if chosen is not None:
            fields["vlm"] = f"langchain/{_name_of(chosen)}" if self._wrapped else chosen
        self.profile = self.profile or getattr(self._wrapped, "profile", None)
        self._guard = Guard(Vald(config, **fields), verdict_store, resolve_attachment)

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
        if self._wrapped:  # It knows its provider's own tools and choices.
            schemas = [t if isinstance(t, dict) else convert_to_openai_tool(t) for t in tools]
        else:
            strict = kwargs.pop("strict", None)
            schemas = [convert_to_openai_tool(tool, strict=strict) for tool in tools]
            tool_choice = _openai_tool_choice(tool_choice)
        return self.bind(tools=schemas, tool_choice=tool_choice, **kwargs)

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
        message = drive(self._answer(messages, run_manager, None, stop=stop, **kwargs))
        return ChatResult(generations=[ChatGeneration(message=message)])

    async def _agenerate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: BaseRunManager | None = None,
        **kwargs: Any,
    ) -> ChatResult:
        message = await adrive(self._answer(messages, run_manager, None, stop=stop, **kwargs))
        return ChatResult(generations=[ChatGeneration(message=message)])

    def _stream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: BaseRunManager | None = None,
        **kwargs: Any,
    ) -> Iterator[ChatGenerationChunk]:
        chunks: Iterator[AIMessageChunk] = iterate(
            lambda emit: self._emit(messages, run_manager, emit, stop=stop, **kwargs)
        )
        return (ChatGenerationChunk(message=chunk) for chunk in chunks)

    def _astream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: BaseRunManager | None = None,
        **kwargs: Any,
    ) -> AsyncIterator[ChatGenerationChunk]:
        chunks: AsyncIterator[AIMessageChunk] = aiterate(
            lambda emit: self._emit(messages, run_manager, emit, stop=stop, **kwargs)
        )
        return (ChatGenerationChunk(message=chunk) async for chunk in chunks)

    def _emit(
        self, messages: list[BaseMessage], run: BaseRunManager | None, emit: Emit, **options: Any
    ) -> Steps[None]:
        streamed = False

        def note(chunk: AIMessageChunk) -> None:
            nonlocal streamed
            streamed = streamed or "vald_progress" not in chunk.response_metadata
            emit(chunk)

        last = yield from self._answer(messages, run, note, **options)
        if streamed and self._wrapped:  # All but the verdict has gone out.
            verdict = {k: v for k, v in last.response_metadata.items() if k == "vald"}
            last = AIMessage("" if isinstance(last.content, str) else [], response_metadata=verdict)
        elif streamed:
            last.content = ""
        emit(as_chunk(last).model_copy(update={"chunk_position": "last"}))

    def _answer(
        self,
        messages: list[BaseMessage],
        run: BaseRunManager | None,
        emit: Emit | None,
        **options: Any,
    ) -> Steps[AIMessage]:
        def announce(event: dict[str, Any]) -> None:
            if emit:
                emit(AIMessageChunk(content="", response_metadata={"vald_progress": [event]}))

        host = Host(on_progress=announce, callbacks=_below(run, run.run_id) if run else self._span)
        turn = yield from self._guard.turn(unseal(messages), self._target(options, emit), host)
        reply = turn.reply or turn.agreed
        return to_message(turn, reply.native if reply else None, self.vald.config.vlm)

    def _target(self, given: dict[str, Any], emit: Emit | None) -> Target:
        config = self.vald.config
        options = {
            "max_tokens": config.max_tokens,
            "temperature": self.temperature,
            "stop": self.stop,
        }
        options = {k: v for k, v in [*options.items(), *given.items()] if v is not None}
        options.pop("stream", None)
        if self._wrapped:
            return wrapped_target(self._wrapped, options, emit, config.max_concurrency)
        on_text = (lambda text: emit(AIMessageChunk(content=text))) if emit else None
        return OwnModel(self.vald.parts, options, on_text)


def _below(parent: BaseCallbackManager | BaseRunManager, run_id: uuid.UUID) -> BaseCallbackManager:
    handlers = parent.inheritable_handlers
    return CallbackManager(list(handlers), list(handlers), run_id)


def _name_of(model: object) -> str:
    names = (getattr(model, field, None) for field in ("model_name", "model", "model_id"))
    return next((name for name in names if isinstance(name, str)), type(model).__name__)


def _openai_tool_choice(choice: Any) -> Any:
    if choice is True or choice == "any":
        return "required"
    if isinstance(choice, str) and choice not in ("auto", "none", "required"):
        return {"type": "function", "function": {"name": choice}}
    return choice or None
