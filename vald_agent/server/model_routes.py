"""The routes of our own model: Chat Completions, Responses and Messages."""

from collections.abc import AsyncIterator, Callable
from contextlib import aclosing
from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, Request, Response
from fastapi.responses import StreamingResponse
from starlette.exceptions import HTTPException

from vald_agent.errors import ValdError, one_line
from vald_agent.server.checker import Checker, Places
from vald_agent.server.dialects.base import Json, as_events
from vald_agent.server.dialects.chat import DONE
from vald_agent.server.failures import error_body
from vald_agent.server.schemas import MOST_MESSAGES, AsciiJson, ChatRequest, JsonRoute
from vald_agent.server.served import Answer, Chunks
from vald_agent.waiting import in_thread


def model_routes(checker: Checker) -> APIRouter:
    routes, name = APIRouter(route_class=JsonRoute), checker.config.vlm
    places = Places(checker.config.max_queue)

    async def place() -> AsyncIterator[None]:
        with places.one():
            yield

    queued = [Depends(place)]

    @routes.post("/v1/chat/completions", dependencies=queued)
    async def complete(request: Request, chat: ChatRequest) -> Response:
        answer = await Answer.to(chat, request, checker)
        if not chat.stream:
            return AsciiJson(await answer.whole() | {"vald": answer.verdict})
        with_usage = bool(chat.stream_options and chat.stream_options.include_usage)
        return await _streamed(answer, lambda chunks: _chat(chunks, answer, with_usage), request)

    @routes.post("/v1/responses", dependencies=queued)
    @routes.post("/v1/messages", dependencies=queued)
    async def converted(request: Request, body: Annotated[Json, Body()]) -> Response:
        converter, chat = await in_thread(lambda: _convert(request.scope["path"], body, name))
        # The guard sees what the model will: whatever the converter made into a picture.
        answer = await Answer.to(chat, request, checker)
        if not body.get("stream"):
            return AsciiJson(converter.whole(await answer.whole()) | {"vald": answer.verdict})

        async def events(chunks: Chunks) -> AsyncIterator[str]:
            async for event in converter.events(chunks):
                yield as_events([event], named=True)

        return await _streamed(answer, events, request)

    @routes.get("/v1/models")
    async def models() -> Json:
        model = {"id": name, "object": "model", "created": 0, "owned_by": "vald"}
        return {"object": "list", "data": [model]}

    return routes


def _convert(path: str, body: Json, model: str) -> tuple[Any, ChatRequest]:
    from vald_agent.server import converters  # A local model needs LiteLLM for nothing else.

    given = body.get("input") or body.get("messages")
    if isinstance(given, list) and len(given) > MOST_MESSAGES:
        raise HTTPException(400, f"A request can have at most {MOST_MESSAGES} messages.")
    kind = converters.FromResponses if path.endswith("responses") else converters.FromMessages
    try:
        converter = kind(body, model)
        return converter, ChatRequest.model_validate(converter.chat)
    except HTTPException:
        raise
    except (
        Exception
    ) as error:  # The converters trust their input, and fail in any way if it is bad.
        raise HTTPException(400, f"Bad request: {one_line(error)}") from None


async def _streamed(
    answer: Answer, write: Callable[[Chunks], AsyncIterator[str]], request: Request
) -> Response:
    rest = answer.chunks()
    first = await anext(rest)  # Until this comes, a failure can still have its own status.

    async def chunks() -> Chunks:
        yield first
        async for chunk in rest:
            yield chunk

    async def events() -> AsyncIterator[str]:
        try:
            async with aclosing(rest):
                async for event in write(chunks()):
                    yield event
        except ValdError as error:
            path = request.scope["path"]
            failure, named = error_body(error, path), not path.endswith("completions")
            yield as_events([{"type": "error"} | failure if named else failure], named=named)

    return StreamingResponse(events(), media_type="text/event-stream")


async def _chat(chunks: Chunks, answer: Answer, with_usage: bool) -> AsyncIterator[str]:
    """OpenAI's stream helper joins every string in the deltas, so `role` comes only once."""
    role, usage = {"role": "assistant"}, None
    async for chunk in chunks:
        if tokens := chunk.pop("usage", None):
            usage = chunk | {"choices": [], "usage": tokens}
        for choice in chunk["choices"]:
            delta = {k: v for k, v in choice["delta"].items() if v and k != "role"}
            if delta or choice["finish_reason"]:
                blank = {} if delta.keys() & {"tool_calls", "refusal"} else {"content": ""}
                verdict = {"vald": answer.verdict} if choice["finish_reason"] else {}
                choices = [choice | {"delta": role | blank | delta}]
                yield as_events([chunk | {"choices": choices} | verdict])
                role = {}
    yield as_events([usage] if usage and with_usage else []) + DONE
