"""Our own errors, in the form of the protocol that the client speaks."""

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse

from vald_agent.errors import ImageError, ModelError, TooLarge, ValdError
from vald_agent.server.dialects import CHAT, dialect_of
from vald_agent.server.dialects.base import Json

# A model's 401 or 404 is about our settings, not the client's request.
_MODEL_STATUSES = {400: 400, 413: 400, 422: 400, 408: 504, 429: 429, 504: 504}


def error_response(error: Exception, path: str) -> JSONResponse:
    status = _status(error)
    headers = dict(error.headers or {}) if isinstance(error, HTTPException) else {}
    asked = error.retry_after if isinstance(error, ModelError) else None
    if wait := asked or ("1" if status == 429 else None):
        headers["Retry-After"] = wait
    return JSONResponse(error_body(error, path), status, headers)


def error_body(error: Exception, path: str) -> Json:
    code = error.code if isinstance(error, ModelError) else None
    message = _message(error).encode(errors="replace").decode()
    return (dialect_of(path) or CHAT).error(_status(error), message, code)


def _status(error: Exception) -> int:
    if isinstance(error, HTTPException):
        return error.status_code
    if isinstance(error, ModelError):
        return _MODEL_STATUSES.get(error.status or 0, 502)
    if isinstance(error, TooLarge):
        return 413
    return 400 if isinstance(error, ImageError | RequestValidationError) else 500


def _message(error: Exception) -> str:
    if isinstance(error, HTTPException):
        return error.detail
    if isinstance(error, RequestValidationError):
        fault = error.errors()[0]
        return f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}"
    return str(error) if isinstance(error, ValdError) else "The server failed."
