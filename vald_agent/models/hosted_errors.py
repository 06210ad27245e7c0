"""From LiteLLM's errors to ours: the provider's status, code and wait, and none of its secrets."""

import json
import os
import re
from contextlib import suppress
from typing import Any

from vald_agent.errors import ContextOverflow, ModelError, one_line
from vald_agent.models.lite import litellm

_OVERFLOW = "context_length_exceeded"


def model_error(error: Exception, model: str, key: str | None) -> ModelError:
    cause = getattr(error, "original_exception", None) or error  # A stream wraps its failures.
    message, code = f"{model} failed: {_scrubbed(cause, key)}", _code(cause)
    if isinstance(cause, litellm.ContextWindowExceededError) or code == _OVERFLOW:
        return ContextOverflow(message, 400, code=_OVERFLOW)
    headers = getattr(cause, "litellm_response_headers", None) or {}
    status = getattr(cause, "status_code", None)
    return ModelError(message, status, code=code, retry_after=headers.get("retry-after"))


def _code(error: Any) -> str | None:
    """OpenAI has it in `code`, Google in `status` and Anthropic in `type`."""
    with suppress(AttributeError, LookupError, TypeError, ValueError):
        # For some providers, LiteLLM keeps the reply only inside its own message.
        body = error.response.text or str(error)
        fault = json.JSONDecoder().raw_decode(body, body.index("{"))[0]["error"]
        names = [fault.get(field) for field in ("code", "status", "type")]
        return next((name for name in names if isinstance(name, str)), None)
    return None


def _scrubbed(error: Exception, key: str | None) -> str:
    """Servers quote the key and the request in their errors."""
    keys = [value for name, value in os.environ.items() if name.endswith("_API_KEY")]
    secrets = [re.escape(each) for each in (key, *keys) if each and len(each) > 5]
    pattern = "|".join([r"[\w+/=]{200,}", *secrets])
    return one_line(Exception(re.sub(pattern, "[hidden]", str(error))))
