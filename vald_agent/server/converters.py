"""Responses and Messages for our own model, through LiteLLM's converters to chat and back."""

from collections.abc import AsyncIterator
from typing import Any

from starlette.exceptions import HTTPException

from vald_agent.models.lite import litellm
from vald_agent.server.dialects.base import Json
from vald_agent.server.served import Chunks

# isort: split
from litellm.llms.anthropic.messages.adapters.streaming_iterator import AnthropicStreamWrapper
from litellm.llms.anthropic.messages.adapters.transformation import AnthropicAdapter
from litellm.responses.litellm_completion_transformation.streaming_iterator import (
    LiteLLMCompletionStreamingIterator,
)
from litellm.responses.litellm_completion_transformation.transformation import (
    LiteLLMCompletionResponsesConfig as ResponsesAdapter,
)


class FromResponses:
    def __init__(self, request: Json, model: str) -> None:
        for name in ("previous_response_id", "conversation", "background", "prompt"):
            if request.get(name):
                raise HTTPException(400, f"{name} needs a provider that stores. Use --upstream.")
        self._input, self._model = request["input"], model
        self._rest: Any = {name: value for name, value in request.items() if name != "input"}
        self.chat: Json = (
            ResponsesAdapter.transform_responses_api_request_to_chat_completion_request(
                model, self._input, self._rest
            )
        )
        if "web_search_options" in self.chat:
            raise HTTPException(400, "tools: only functions are served. Use --upstream for others.")

    def whole(self, completion: Json) -> Json:
        response = ResponsesAdapter.transform_chat_completion_response_to_responses_api_response(
            self._input, self._rest, litellm.ModelResponse(**completion)
        )
        return dict(response.model_dump(mode="json", warnings=False))

    async def events(self, chunks: Chunks) -> AsyncIterator[Json]:
        stream: Any = _Stream(chunks)
        event: Any
        async for event in LiteLLMCompletionStreamingIterator(
            self._model, stream, self._input, self._rest
        ):
            yield event.model_dump(mode="json", exclude_none=True, warnings=False)


class FromMessages:
    def __init__(self, request: Json, model: str) -> None:
        chat, self._tool_names = (
            AnthropicAdapter().translate_completion_input_params_with_tool_mapping(
                request | {"model": model}
            )
        )
        self.chat, self._model = dict(chat or {}), model
        if "web_search_options" in self.chat:
            raise HTTPException(400, "tools: only functions are served. Use --upstream for others.")

    def whole(self, completion: Json) -> Json:
        response = litellm.ModelResponse(**completion)
        return dict(
            AnthropicAdapter().translate_completion_output_params(response, self._tool_names) or {}
        )

    async def events(self, chunks: Chunks) -> AsyncIterator[Json]:
        stream: Any = _Stream(chunks)
        async for event in AnthropicStreamWrapper(stream, self._model, self._tool_names):
            yield dict(event)


class _Stream:
    """Our chunks, where the converters expect LiteLLM's own stream."""

    logging_obj = None

    def __init__(self, chunks: Chunks) -> None:
        self._chunks = chunks

    def __aiter__(self) -> "_Stream":
        return self

    async def __anext__(self) -> Any:
        return litellm.ModelResponseStream(**await anext(self._chunks))

    async def aclose(self) -> None:
        await self._chunks.aclose()
