"""The server's parts, put together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware

from vald_agent.errors import ConfigError, ValdError
from vald_agent.server.checker import Checker
from vald_agent.server.failures import error_response
from vald_agent.server.gate import Gate
from vald_agent.server.gateway import Gateway
from vald_agent.server.memory import collecting
from vald_agent.server.metrics import Metrics
from vald_agent.server.model_routes import model_routes
from vald_agent.server.pictures import picture_routes
from vald_agent.server.schemas import AsciiJson
from vald_agent.vald import Vald

_OWN_PATHS = {"/health", "/metrics", "/v1/scan", "/v1/restore", "/beta/litellm_basic_guardrail_api"}
_METHODS = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]


def create_app(vald: Vald) -> FastAPI:
    """A gateway if `upstream` is set, and otherwise a server for `vlm`."""
    config, metrics = vald.config, Metrics()
    if config.on_flagged == "review":
        raise ConfigError("The server keeps no threads, so on_flagged cannot be review.")
    checker = Checker(vald, metrics)
    gateway = Gateway(checker) if config.upstream else None

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        async with collecting(), gateway.upstream.connected() if gateway else nullcontext():
            yield
        await checker.finish()

    app = FastAPI(
        title="vald",
        lifespan=lifespan,
        default_response_class=AsciiJson,
        openapi_url=None if gateway else "/openapi.json",
        docs_url=None,  # These pages load scripts from elsewhere.
        redoc_url=None,
    )

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ready"}

    @app.get("/metrics", response_class=Response)
    async def export_metrics() -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    def is_forwarded(path: str) -> bool:
        return gateway is not None and path not in _OWN_PATHS

    app.include_router(picture_routes(checker))
    if gateway:

        async def forward(request: Request) -> Response:
            if not is_forwarded(request.scope["path"]):
                raise HTTPException(405)
            return await gateway.forward(request)

        app.add_route("/{path:path}", forward, _METHODS)
    else:
        app.include_router(model_routes(checker))
    app.add_middleware(Gate, config=config, metrics=metrics, is_forwarded=is_forwarded)
    if origins := config.allowed_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=origins,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=["*"],
        )
    for kind in (ValdError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _explain)
    return app


async def _explain(request: Request, error: Exception) -> Response:
    return error_response(error, request.scope["path"])
