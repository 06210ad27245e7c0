"""Any model that LiteLLM can reach, as a VLM or as a consolidator."""

import asyncio
import json
import os
import re
import time
from collections.abc import Sequence
from contextlib import aclosing
from typing import Any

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
from vald_agent.errors import ConfigError, ModelError, one_line
from vald_agent.images.picture import Picture
from vald_agent.models.protocols import Conversation, OnText, Reply
from vald_agent.result import Usage
from vald_agent.steps import gather

# Otherwise, importing LiteLLM fetches files from the internet and loads any `.env` it finds.
os.environ.setdefault("LITELLM_OFFLINE_MODE", "true")
os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
os.environ.setdefault("LITELLM_MODE", "PRODUCTION")

import litellm
import openai

litellm.suppress_debug_info = True

_TRANSIENT_STATUSES = {408, 429, 500, 502, 503, 504, 529}
_backoff = wait_random_exponential(multiplier=0.5, max=8)


class HostedModel:
    def __init__(
        self, name: str, api_base: str | None, api_key: SecretStr | None, config: Config
    ) -> None:
        self.name, self._api_base, self._api_key, self._config = name, api_base, api_key, config
        try:
            self._provider = litellm.get_llm_provider(name, api_base=api_base)[1]
        except litellm.exceptions.BadRequestError:
            raise ConfigError(
                f"Unknown model {name}. Write {LOCAL}<hub id or folder> to run it in process, "
                "or a LiteLLM name such as openai/gpt-4o or ollama_chat/gemma3:27b."
            ) from None

    def generate(
        self, conversations: Sequence[Conversation], on_text: OnText | None = None, **options: Any
    ) -> list[Reply]:
        return network.wait_for(self._complete_all(conversations, on_text, options))

    async def agenerate(
        self, conversations: Sequence[Conversation], on_text: OnText | None = None, **options: Any
    ) -> list[Reply]:
        return await network.await_for(self._complete_all(conversations, on_text, options))

    async def _complete_all(
        self, conversations: Sequence[Conversation], on_text: OnText | None, options: dict[str, Any]
    ) -> list[Reply]:
        config = self._config
        left = min(network.deadline.get() - time.monotonic(), config.deadline)

        async def complete(conversation: Conversation) -> Reply:
            streamed = on_text is not None
            request = await asyncio.to_thread(self._request, conversation, options, streamed)
            retrying = AsyncRetrying(
                retry=retry_if_exception(lambda error: _status(error) in _TRANSIENT_STATUSES),
                stop=stop_after_attempt(config.retries + 1) | stop_before_delay(left),
                wait=_wait,
                reraise=True,
            )
            response: Any = await retrying(litellm.acompletion, **request)
            return self._reply(await self._read_stream(response, on_text) if on_text else response)

        try:
            async with asyncio.timeout(left):
                return await gather(complete, conversations, config.max_concurrency)
        except TimeoutError:
            late = f"{self.name} did not answer within the deadline of {config.deadline:g} s."
            raise ModelError(late, status=408) from None
        except openai.OpenAIError as error:  # The base of LiteLLM's errors.
            raise ModelError(
                f"{self.name} failed: {self._scrubbed(error)}", _status(error)
            ) from None

    async def _read_stream(self, stream: Any, on_text: OnText) -> Any:
        chunks = []
        async with aclosing(stream):
            async for chunk in stream:
                chunks.append(chunk)
                if chunk.choices and (text := chunk.choices[0].delta.content):
                    on_text(text)
        # LiteLLM ends every stream with "stop", even one that the server dropped.
        if not stream.received_any_finish_reason:
            raise ModelError(f"{self.name} stopped streaming before its reply was complete.")
        return litellm.stream_chunk_builder(chunks)

    def _request(
        self, conversation: Conversation, options: dict[str, Any], streamed: bool
    ) -> dict[str, Any]:
        request = {
            "model": self.name,
            "messages": [_with_data_urls(message) for message in conversation],
            "api_base": self._api_base,
            "api_key": self._key(),
            "timeout": self._config.timeout,
            "max_retries": 0,  # Ours is the only layer of retries.
            **options,
        }
        if streamed:
            request |= {"stream": True, "stream_options": {"include_usage": True}}
        return {name: value for name, value in request.items() if value is not None}

    def _key(self) -> str | None:
        if self._api_key:
            return self._api_key.get_secret_value()
        # OpenAI's client insists on a key, which a server of one's own usually does not have.
        keyless = self._api_base and self._provider == "openai" and not os.getenv("OPENAI_API_KEY")
        return "EMPTY" if keyless else None

    def _scrubbed(self, error: Exception) -> str:
        """Servers quote the key and the request in their errors."""
        keys = [value for name, value in os.environ.items() if name.endswith("_API_KEY")]
        secrets = [re.escape(key) for key in (self._key(), *keys) if key and len(key) > 5]
        pattern = "|".join([r"[\w+/=]{200,}", *secrets])
        return one_line(Exception(re.sub(pattern, "[hidden]", str(error))))

    def _reply(self, response: Any) -> Reply:
        if not response or not response.choices:
            raise ModelError(f"{self.name} sent no reply.")
        choice, tokens = response.choices[0], response.usage
        try:
            calls = [
                {
                    "name": c.function.name,
                    "args": json.loads(c.function.arguments or "{}"),
                    "id": c.id,
                }
                for c in choice.message.tool_calls or ()
            ]
        except ValueError:
            raise ModelError(f"{self.name} sent a tool call that is not JSON.") from None
        usage = Usage(
            calls=1,
            input_tokens=tokens.prompt_tokens,
            output_tokens=tokens.completion_tokens,
            cost=self._cost(response),
        )
        return Reply(choice.message.content or "", calls, usage, choice.finish_reason or "stop")

    def _cost(self, response: Any) -> float | None:
        try:
            return litellm.completion_cost(response, model=self.name)
        except Exception:  # LiteLLM raises a bare Exception for a model with no listed price.
            return None


def _wait(attempt: RetryCallState) -> float:
    error = attempt.outcome.exception() if attempt.outcome else None
    asked = (getattr(error, "litellm_response_headers", None) or {}).get("retry-after", "")
    return float(asked) if re.fullmatch(r"\d+(\.\d+)?", asked) else _backoff(attempt)


def _status(error: BaseException) -> int | None:
    return getattr(error, "status_code", None)


def _with_data_urls(message: Any) -> dict[str, Any]:
    if not isinstance(message.get("content"), list):
        return dict(message)
    parts = [
        {"type": "image_url", "image_url": {"url": p.data_url}} if isinstance(p, Picture) else p
        for p in message["content"]
    ]
    return {**message, "content": parts}
