"""Any model that LiteLLM can reach, as a VLM or as a consolidator."""

import asyncio
import json
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

import openai
from pydantic import SecretStr
from tenacity import (
    AsyncRetrying,
    RetryCallState,
    retry_if_exception,
    stop_after_attempt,
    stop_before_delay,
    wait_random_exponential,
)

from vald_agent import network
from vald_agent.config import LOCAL, Config
from vald_agent.deadline import Deadline, current_deadline
from vald_agent.errors import ConfigError, ModelError
from vald_agent.images.picture import Picture
from vald_agent.models.completions import parse_arguments, read_completion
from vald_agent.models.hosted_errors import model_error
from vald_agent.models.hosted_stream import Listener, OnChunk, as_plain
from vald_agent.models.lite import litellm
from vald_agent.models.protocols import Conversation, OnText, Reply
from vald_agent.waiting import gather

_TRANSIENT_STATUSES = {408, 429, 500, 502, 503, 504, 529}
# Many clients always send these, and LiteLLM refuses them for a provider that has no such setting.
_NEUTRAL = {"presence_penalty": 0, "frequency_penalty": 0, "logit_bias": {}}
_OPENAIS_PROTOCOL = {"openai", "azure", *litellm.constants.openai_compatible_providers}
_backoff = wait_random_exponential(multiplier=0.5, max=8)


class HostedModel:
    def __init__(
        self, name: str, api_base: str | None, api_key: SecretStr | None, config: Config
    ) -> None:
        self.name, self._api_base, self._api_key, self._config = name, api_base, api_key, config
        try:
            model, self._provider, *_ = litellm.get_llm_provider(name, api_base=api_base)
        except litellm.exceptions.BadRequestError:
            raise ConfigError(
                f"Unknown model {name}. Write {LOCAL}<hub id or folder> to run it in process, "
                "or a LiteLLM name such as openai/gpt-4o or ollama_chat/gemma3:27b."
            ) from None
        self._bare_name = model

    def generate(
        self,
        conversations: Sequence[Conversation],
        on_text: OnText | None = None,
        on_chunk: OnChunk | None = None,
        **options: Any,
    ) -> list[Reply]:
        """`on_chunk` gets a stream's whole chunks in OpenAI's form, reasoning and calls too."""
        listener = Listener(on_text, on_chunk) if on_text or on_chunk else None
        requests = [self._request(each, options, bool(listener)) for each in conversations]
        deadline = min(current_deadline.get(), Deadline(self._config.deadline), key=Deadline.left)
        return network.wait_for(self._complete_all(requests, listener, deadline))

    async def _complete_all(
        self, requests: list[dict[str, Any]], listener: Listener | None, deadline: Deadline
    ) -> list[Reply]:
        config, left = self._config, deadline.left()

        def worth_retrying(error: BaseException) -> bool:
            transient = isinstance(error, ModelError) and error.status in _TRANSIENT_STATUSES
            return transient and not (listener and listener.has_heard)

        async def complete(request: dict[str, Any]) -> Reply:
            retrying = AsyncRetrying(
                retry=retry_if_exception(worth_retrying),
                stop=stop_after_attempt(config.retries + 1) | stop_before_delay(left),
                wait=_wait,
                reraise=True,
            )
            return await retrying(self._complete, request, listener)

        try:
            async with asyncio.timeout(left):
                return await gather(complete, requests, config.max_concurrency)
        except TimeoutError:
            raise deadline.missed(self.name) from None

    async def _complete(self, request: dict[str, Any], listener: Listener | None) -> Reply:
        try:
            response = await litellm.acompletion(**request)
            return self._reply(await listener.read(response, self.name) if listener else response)
        except openai.OpenAIError as error:  # The base of LiteLLM's errors.
            failure = model_error(error, self.name, self._key())
        raise failure  # Out here, so that it does not carry the error that quotes the key.

    def _request(
        self, conversation: Conversation, options: dict[str, Any], streamed: bool
    ) -> dict[str, Any]:
        messages = _sendable(list(conversation))
        if self._provider not in _OPENAIS_PROTOCOL:
            _wrap_broken_arguments(messages)
        request = {
            "model": self.name,
            "messages": messages,
            "api_base": self._api_base,
            "api_key": self._key(),
            "timeout": self._config.timeout,
            "max_retries": 0,  # Ours is the only layer of retries.
            **{k: _sendable(v) for k, v in options.items() if not self._is_needless(k, v)},
        }
        if streamed:
            request |= {"stream": True, "stream_options": {"include_usage": True}}
        return {name: value for name, value in request.items() if value is not None}

    def _is_needless(self, option: str, value: Any) -> bool:
        if option not in _NEUTRAL or value != _NEUTRAL[option]:
            return False
        supported = litellm.get_supported_openai_params(self._bare_name, self._provider)
        return option not in (supported or ())

    def _key(self) -> str | None:
        if self._api_key:
            return self._api_key.get_secret_value()
        # OpenAI's client insists on a key, which a server of one's own usually does not have.
        keyless = self._api_base and self._provider == "openai" and not os.getenv("OPENAI_API_KEY")
        return "EMPTY" if keyless else None

    def _reply(self, response: Any) -> Reply:
        if not response or not response.choices:
            raise ModelError(f"{self.name} sent no reply.")
        return read_completion(as_plain(response, "message"), self._cost(response))

    def _cost(self, response: Any) -> float | None:
        try:
            return litellm.completion_cost(response, model=self.name)
        except Exception:  # LiteLLM raises a bare Exception for a model with no listed price.
            return None


def _wait(attempt: RetryCallState) -> float:
    error = attempt.outcome.exception() if attempt.outcome else None
    asked = getattr(error, "retry_after", None) or ""
    return float(asked) if re.fullmatch(r"\d+(\.\d+)?", asked) else _backoff(attempt)


def _sendable(value: Any) -> Any:
    """A copy, as LiteLLM edits what it is given. Lone surrogates have no UTF-8, so they go."""
    if isinstance(value, Picture):
        return {"type": "image_url", "image_url": {"url": value.data_url}}
    if isinstance(value, Mapping):
        return {_sendable(key): _sendable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_sendable(item) for item in value]
    if isinstance(value, str) and not value.isascii():
        return value.encode(errors="replace").decode()
    return value


def _wrap_broken_arguments(messages: list[dict[str, Any]]) -> None:
    """For protocols where a call's arguments are an object, so that cut-off ones have no form."""
    for message in messages:
        for call in message.get("tool_calls") or ():
            function = call.get("function") or {}
            if not isinstance(parse_arguments(function.get("arguments")), dict):
                function["arguments"] = json.dumps({"INVALID_JSON": function["arguments"]})
