"""What a client may send to our own model. Other fields are dropped, so none reaches LiteLLM."""

import json
from collections.abc import Callable, Coroutine
from typing import Annotated, Any, Literal

from fastapi import Request, Response
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from vald_agent.server import documents
from vald_agent.server.checker import at_once_if_small

MOST_MESSAGES = 10_000
_LIMITS = ("max_tokens", "max_completion_tokens")


class AsciiJson(JSONResponse):
    """Escapes what is not ASCII, because a lone surrogate has no UTF-8."""

    def render(self, content: Any) -> bytes:
        return json.dumps(content).encode()


class _StrictRequest(Request):
    async def json(self) -> Any:
        try:
            return await at_once_if_small(self, lambda: documents.parse(self.state.content))
        except ValueError as error:
            raise HTTPException(400, f"The request is not valid JSON: {error}") from None


class JsonRoute(APIRoute):
    """Reads its body within our limits, and off the event loop if it is large."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def strictly(request: Request) -> Response:
            return await handle(_StrictRequest(request.scope, request.receive))

        return strictly


class Tool(BaseModel, extra="allow"):
    """Functions only: other kinds make the provider or LiteLLM act on the server's account."""

    type: Literal["function"]
    function: dict[str, Any]


class Part(BaseModel, extra="allow"):
    type: str
    text: str = ""


class ToolCall(BaseModel, extra="allow"):
    function: dict[str, Any]


class Message(BaseModel, extra="allow"):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[Part] | None = None
    tool_calls: list[ToolCall] | None = None


class StreamOptions(BaseModel):
    include_usage: bool = False


class Sampling(BaseModel):
    """Passed on to the model."""

    max_tokens: Annotated[int, Field(ge=1)] | None = None
    max_completion_tokens: Annotated[int, Field(ge=1)] | None = None
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    top_p: Annotated[float, Field(ge=0, le=1)] | None = None
    stop: (
        Annotated[list[Annotated[str, Field(min_length=1)]], Field(max_length=16)] | str | None
    ) = None
    presence_penalty: Annotated[float, Field(ge=-2, le=2)] | None = None
    frequency_penalty: Annotated[float, Field(ge=-2, le=2)] | None = None
    logit_bias: dict[str, int] | None = None
    reasoning_effort: str | dict[str, str] | None = None
    thinking: dict[str, str | int] | None = None
    verbosity: str | None = None
    response_format: dict[str, Any] | None = None
    tools: list[Tool] | None = None
    tool_choice: str | dict[str, Any] | None = None
    parallel_tool_calls: bool | None = None
    user: str | None = None


class ChatRequest(Sampling):
    messages: Annotated[list[Message], Field(min_length=1, max_length=MOST_MESSAGES)]
    model: str | None = Field(None, description="Ignored: the server has one model.")
    n: Literal[1] | None = None
    logprobs: Literal[False] | None = None
    stream: bool | None = None
    stream_options: StreamOptions | None = None

    def conversation(self) -> list[dict[str, Any]]:
        return [message.model_dump(exclude_unset=True) for message in self.messages]

    def options(self, most_tokens: int | None) -> dict[str, Any]:
        given = self.model_dump(include=set(Sampling.model_fields), exclude_unset=True)
        options = {name: value for name, value in given.items() if value not in (None, "", [])}
        # The limit keeps the client's name for it: some providers take only one of the two.
        limits = {name: options.pop(name) for name in _LIMITS if name in options}
        if wanted := [*limits.values(), *filter(None, [most_tokens])]:
            options[next(reversed(limits), "max_tokens")] = min(wanted)
        if self.response_format == {"type": "text"}:
            del options["response_format"]
        if isinstance(options.get("stop"), str):
            options["stop"] = [self.stop]
        return options
