"""Loading weights once, and explaining why they did not load."""

import re
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast
from weakref import WeakValueDictionary

from vald_agent.deadline import loading_a_model
from vald_agent.errors import ConfigError, one_line

T = TypeVar("T")

SMALLER = "Use a smaller model or dtype, or serve it elsewhere and name it as a LiteLLM model."

_in_use: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()
# transformers changes process-wide state while it builds a model.
_lock = threading.RLock()


def shared(build: Callable[..., T], source: str, *settings: Hashable) -> T:
    """One instance for equal arguments, for as long as anything uses it."""
    with _lock, explained(source):
        key = (build, source, settings)
        if (instance := _in_use.get(key)) is None:
            with loading_a_model():
                instance = _in_use[key] = build(source, *settings)
        return cast(T, instance)


@contextmanager
def explained(source: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, RuntimeError, MemoryError) as error:
        if is_out_of_memory(error):
            raise ConfigError(f"Too little memory to load {source}. {SMALLER}") from None
        if isinstance(error, RuntimeError):
            raise
        raise ConfigError(
            f"Cannot load the model {source}. Is it a hub id or a model's folder, "
            f"and is the hub in reach? ({one_line(error, 200)})"
        ) from None


def is_out_of_memory(error: Exception) -> bool:
    """torch has a class for it only on CUDA."""
    worded = isinstance(error, RuntimeError | OSError) and re.search(
        "out of memory|allocate memory|not enough memory", str(error), re.IGNORECASE
    )
    return isinstance(error, MemoryError) or bool(worded)
