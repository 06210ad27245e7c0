"""Errors, each with a one-line message that names the cause."""

import difflib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager

from pydantic import ValidationError


class ValdError(Exception):
    """Base of every error that vald-agent raises on purpose."""


class ConfigError(ValdError):
    """A setting, model name, template or calibration file is wrong."""


class ImageError(ValdError):
    """A picture is missing, unreadable or past a limit."""


class TooLarge(ImageError):
    """A picture, or a request as a whole, is past a limit."""


class ModelError(ValdError):
    """A model call failed, so there is no answer."""

    def __init__(
        self,
        message: str,
        status: int | None = None,
        *,
        code: str | None = None,
        retry_after: str | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        """The HTTP status that best describes the failure, if one does."""
        self.code, self.retry_after = code, retry_after
        """The provider's own error code and `Retry-After` header, if it sent them."""


class ContextOverflow(ModelError):
    """The input is longer than the model takes, so trying again cannot help."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise ConfigError(
            f"This needs {error.name}. Install vald-agent with its `{extra}` extra: "
            f"pip install '.[{extra}]' in a clone."
        ) from None


def one_line(error: BaseException, limit: int = 400) -> str:
    """Another library's error, fit to quote inside one of ours."""
    if isinstance(error, ValidationError):
        # Values are left out: one of them may be a key.
        return "; ".join(
            ": ".join([*map(str, fault["loc"]), fault["msg"].removeprefix("Value error, ")])
            for fault in error.errors()
            if fault["type"] != "default_factory_not_called"  # It only follows from another.
        )
    return " ".join(str(error).split())[:limit] or type(error).__name__


def refuse_unknown(names: Iterable[str], known: Collection[str], noun: str) -> None:
    """For validators: raises ValueError, with the nearest known name."""
    for name in names:
        if name not in known:
            closest = difflib.get_close_matches(name, known, n=1)
            hint = f" Did you mean {closest[0]}?" if closest else ""
            raise ValueError(f"there is no {noun} called {name}.{hint}")
