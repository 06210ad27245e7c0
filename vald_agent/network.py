"""One background event loop for all our network calls, and the deadline that bounds them.

Connection pools belong to a loop, so sharing one makes them safe from any thread or other loop.
It also lets synchronous callers cancel a call, which a blocked thread could not do.
"""

import asyncio
import atexit
import math
import os
import threading
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from contextvars import Context, ContextVar
from typing import Any, TypeVar

from vald_agent.waiting import result_of

T = TypeVar("T")

deadline: ContextVar[float] = ContextVar("deadline", default=math.inf)
"""When the current request's time runs out, on `time.monotonic`'s clock."""

_running: dict[int, tuple[asyncio.AbstractEventLoop, threading.Thread]] = {}
_lock = threading.Lock()


@contextmanager
def ending_at(moment: float) -> Iterator[None]:
    token = deadline.set(moment)
    try:
        yield
    finally:
        deadline.reset(token)


def wait_for(work: Coroutine[Any, Any, T]) -> T:
    """`work` sees no context variable but the deadline.

    Timers, even cancelled ones, and pooled connections keep the context that they were made in.
    The caller's would keep its whole request, pictures and all.
    """
    bare = Context()
    bare.run(deadline.set, deadline.get())
    return result_of(bare.run(asyncio.run_coroutine_threadsafe, work, _loop()))


def _loop() -> asyncio.AbstractEventLoop:
    with _lock:
        if (process := os.getpid()) not in _running:  # A forked child has lost the thread.
            loop = asyncio.new_event_loop()
            thread = threading.Thread(target=loop.run_forever, name="vald-network", daemon=True)
            thread.start()
            _running[process] = loop, thread
        return _running[process][0]


@atexit.register
def _stop() -> None:
    """Timers hold their callers' tensors, and freeing one during Python's teardown aborts it."""
    if running := _running.pop(os.getpid(), None):
        loop, thread = running
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
