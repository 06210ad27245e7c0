"""Errors, each with a one-line message that names the cause."""

from pydantic import ValidationError


class ValdError(Exception):
    """Base of every error that vald-agent raises on purpose."""


class ConfigError(ValdError):
    """A setting, model name, template or calibration file is wrong."""


class ImageError(ValdError):
    """A picture is missing, unreadable or past a limit."""


class ModelError(ValdError):
    """A model call failed, so there is no answer."""


def one_line(error: BaseException, limit: int = 400) -> str:
    """Another library's error, fit to quote inside one of ours."""
    if isinstance(error, ValidationError):
        # Values are left out: one of them may be a key.
        return "; ".join(
            ": ".join([*map(str, fault["loc"]), fault["msg"].removeprefix("Value error, ")])
            for fault in error.errors()
        )
    return " ".join(str(error).split())[:limit] or type(error).__name__
