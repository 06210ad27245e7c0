"""Loading weights once, and explaining why they did not load."""

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast
from weakref import WeakValueDictionary

from vald_agent.errors import ConfigError, one_line

T = TypeVar("T")

_in_use: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()
# transformers changes process-wide state while it builds a model.
_lock = threading.RLock()


def shared(build: Callable[..., T], source: str, *settings: Hashable) -> T:
    """One instance for equal arguments, for as long as anything uses it."""
    with _lock, explained(source):
        key = (build, source, settings)
        instance = _in_use.get(key) or build(source, *settings)
        _in_use[key] = instance
        return cast(T, instance)


@contextmanager
def explained(source: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise ConfigError(
            f"Cannot load the model {source}. Is it a hub id or a model's folder, "
            f"and is the hub in reach? ({one_line(error, 200)})"
        ) from None
