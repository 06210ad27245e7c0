"""One background event loop for all our network calls, and the proxy that they go through.

Connection pools belong to a loop, so sharing one makes them safe from any thread or other loop.
It also lets synchronous callers cancel a call, which a blocked thread could not do.
"""

import asyncio
import atexit
import os
import threading
import urllib.request
from collections.abc import Coroutine
from contextvars import Context
from typing import Any, TypeVar

from vald_agent.waiting import result_of

T = TypeVar("T")

_running: dict[int, tuple[asyncio.AbstractEventLoop, threading.Thread]] = {}
_lock = threading.Lock()


def wait_for(work: Coroutine[Any, Any, T]) -> T:
    """`work` sees no context variable.

    Timers, even cancelled ones, and pooled connections keep the context that they were made in.
    The caller's would keep its whole request, pictures and all.
    """
    return result_of(Context().run(asyncio.run_coroutine_threadsafe, work, _loop()))


def proxy_for(scheme: str, host: str) -> str | None:
    """As `HTTP_PROXY`, `NO_PROXY` and their kin have it. `host` may have a port."""
    proxies = urllib.request.getproxies()
    if not (proxy := proxies.get(scheme, proxies.get("all"))) or urllib.request.proxy_bypass(host):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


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
