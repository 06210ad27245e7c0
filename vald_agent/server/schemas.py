"""What a client may send. Any other field is dropped, so none can reach LiteLLM's settings."""

from typing import Annotated, Any, Literal

from langchain_core.messages import BaseMessage, convert_to_messages
from pydantic import BaseModel, Field


class Function(BaseModel):
    name: str
    arguments: str


class ToolCall(BaseModel):
    id: str
    type: Literal["function"] = "function"
    function: Function


class Tool(BaseModel):
    """Functions only: other kinds make the provider or LiteLLM act on the server's account."""

    type: Literal["function"]
    function: dict[str, Any]


class TextPart(BaseModel):
    type: Literal["text"]
    text: str


class OtherPart(BaseModel, extra="allow"):
    type: Literal[
        "image_url", "image", "input_image", "file", "input_audio", "video_url", "refusal"
    ]


class Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[Annotated[TextPart | OtherPart, Field(discriminator="type")]] | None = None
    name: str | None = None
    tool_calls: list[ToolCall] | None = None
    tool_call_id: str | None = None


class StreamOptions(BaseModel):
    include_usage: bool = False


class Sampling(BaseModel):
    """Passed on to the model."""

    max_tokens: Annotated[int, Field(ge=1)] | None = None
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    top_p: Annotated[float, Field(gt=0, le=1)] | None = None
    stop: Annotated[list[Annotated[str, Field(min_length=1)]], Field(max_length=4)] | str | None = (
        None
    )
    presence_penalty: Annotated[float, Field(ge=-2, le=2)] | None = None
    frequency_penalty: Annotated[float, Field(ge=-2, le=2)] | None = None
    logit_bias: dict[str, int] | None = None
    reasoning_effort: str | None = None
    response_format: dict[str, Any] | None = None
    tools: list[Tool] | None = None
    tool_choice: str | dict[str, Any] | None = None
    parallel_tool_calls: bool | None = None
    user: str | None = None


class ChatRequest(Sampling):
    messages: Annotated[list[Message], Field(min_length=1)]
    model: str | None = Field(None, description="Ignored: the server has one model.")
    max_completion_tokens: Annotated[int, Field(ge=1)] | None = None
    n: Literal[1] | None = None
    logprobs: Literal[False] | None = None
    stream: bool | None = None
    stream_options: StreamOptions | None = None

    def conversation(self) -> list[BaseMessage]:
        plain = (message.model_dump(exclude_none=True) for message in self.messages)
        return convert_to_messages([{"content": ""} | message for message in plain])

    def options(self, most_tokens: int | None) -> dict[str, Any]:
        options = self.model_dump(include=set(Sampling.model_fields), exclude_none=True)
        if limits := [n for n in (self.max_tokens, self.max_completion_tokens, most_tokens) if n]:
            options["max_tokens"] = min(limits)
        if self.response_format == {"type": "text"}:
            del options["response_format"]
        return options | {
            "stop": ([self.stop] if isinstance(self.stop, str) else self.stop)
            if self.stop
            else None
        }


class ScanRequest(BaseModel):
    images: Annotated[list[str], Field(min_length=1, description="Data URLs, base64 or addresses.")]
