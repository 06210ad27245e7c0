"""The routes."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, StreamingResponse
from langchain_core.messages import AIMessageChunk, BaseMessage, HumanMessage
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException

from vald_agent.errors import ConfigError, ImageError, ValdError, one_line
from vald_agent.integrations.chat_model import ChatVald
from vald_agent.integrations.reader import Reader
from vald_agent.integrations.transcript import Transcript
from vald_agent.server.gate import Gate
from vald_agent.server.metrics import Metrics
from vald_agent.server.schemas import ChatRequest, ScanRequest
from vald_agent.server.wire import (
    Completion,
    error_body,
    error_response,
    event,
    public_verdict,
    status_of,
)
from vald_agent.steps import adrive


def create_app(chat: ChatVald) -> FastAPI:
    vald, config, metrics = chat.vald, chat.vald.config, Metrics()
    if config.on_flagged == "review":
        raise ConfigError("The server keeps no threads, so on_flagged cannot be review.")
    reader = Reader(vald.parts, resolver=None)
    # FastAPI's documentation pages load scripts from elsewhere.
    app = FastAPI(title="vald", docs_url=None, redoc_url=None)
    app.add_middleware(Gate, config=config, metrics=metrics)
    for kind in (ValdError, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, _explain)

    def within_limit(messages: list[BaseMessage]) -> Transcript:
        transcript = Transcript(messages)
        if (count := len(transcript.attachments)) > config.max_pictures:
            raise HTTPException(
                413, f"{count} pictures is over the limit of {config.max_pictures}."
            )
        return transcript

    @app.post("/v1/chat/completions")
    async def complete(request: ChatRequest) -> Response:
        try:
            messages = request.conversation()
        except (ValueError, KeyError) as error:
            raise HTTPException(400, f"Bad messages: {one_line(error)}") from None
        within_limit(messages)
        options, completion = request.options(config.max_tokens), Completion(config.vlm)
        if not request.stream:
            reply = await chat.ainvoke(messages, **options)
            metrics.record(reply.response_metadata.get("vald"))
            return JSONResponse(completion.whole(reply))

        chunks = chat.astream(messages, **options)
        first = await anext(chunks)  # Until this comes, a failure can still have its own status.
        with_usage = bool(request.stream_options and request.stream_options.include_usage)
        events = _events(first, chunks, completion, metrics, with_usage)
        return StreamingResponse(events, media_type="text/event-stream")

    @app.post("/v1/scan")
    async def scan(request: ScanRequest) -> dict[str, Any]:
        transcript = within_limit(
            [HumanMessage([{"type": "image", "url": u} for u in request.images])]
        )
        await adrive(transcript.read(reader))
        if transcript.opaque:
            raise ImageError(f"{transcript.opaque[0].name} is not a picture that can be checked.")
        pictures = [picture for picture, _ in transcript.pictures]
        result = (await asyncio.to_thread(vald.scan, pictures)).model_dump()
        metrics.record(result)
        return {"object": "scan", "vald": public_verdict(result)}

    @app.get("/v1/models")
    async def models() -> dict[str, Any]:
        model = {"id": config.vlm, "object": "model", "created": 0, "owned_by": "vald"}
        return {"object": "list", "data": [model]}

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ready"}

    @app.get("/metrics", response_class=Response)
    async def export_metrics() -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    return app


async def _events(
    chunk: AIMessageChunk,
    rest: AsyncIterator[AIMessageChunk],
    completion: Completion,
    metrics: Metrics,
    with_usage: bool,
) -> AsyncIterator[str]:
    try:
        while chunk.chunk_position != "last":
            # A comment, which clients skip, keeps the connection alive during a repair.
            yield completion.piece(str(chunk.text)) if chunk.text else ": working\n\n"
            chunk = await anext(rest)
        await anext(rest, None)  # Lets the run's trace close.
    except ValdError as error:
        yield event(error_body(status_of(error), str(error)))
    else:
        metrics.record(chunk.response_metadata.get("vald"))
        yield completion.ending(chunk, with_usage=with_usage)


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        response = error_response(error.status_code, error.detail)
        response.headers.update(error.headers or {})
        return response
    if isinstance(error, RequestValidationError):
        fault = error.errors()[0]
        return error_response(400, f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}")
    known = isinstance(error, ValdError)
    return error_response(status_of(error), str(error) if known else "The server failed.")
