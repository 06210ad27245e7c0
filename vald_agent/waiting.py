"""One synchronous implementation that serves asynchronous callers too.

`in_thread` runs our code off the caller's event loop. Whenever that code waits, it does so through
`result_of`, so a caller that is cancelled stops the work.
"""

import asyncio
import os
import sys
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")
U = TypeVar("U")


class CallerLeftError(Exception):
    """Unwinds work whose result nobody is waiting for."""


class _Caller(NamedTuple):
    loop: asyncio.AbstractEventLoop
    left: Future[None]


_caller: ContextVar[_Caller | None] = ContextVar("caller", default=None)


async def in_thread(work: Callable[[], T]) -> T:
    caller, context = _Caller(asyncio.get_running_loop(), Future()), copy_context()
    context.run(_caller.set, caller)
    try:
        return await asyncio.wrap_future(_threads(os.getpid()).submit(context.run, work))
    finally:
        caller.left.set_result(None)


def on_callers_loop(work: Coroutine[Any, Any, T]) -> Future[T]:
    """Inside `in_thread`: starts what belongs to the caller's loop, such as its HTTP client."""
    caller = _caller.get()
    assert caller
    return asyncio.run_coroutine_threadsafe(work, caller.loop)


def result_of(running: Future[T]) -> T:
    try:
        is_done_within(running, None)
        return running.result()
    finally:
        running.cancel()


def is_done_within(running: Future[Any], seconds: float | None) -> bool:
    caller = _caller.get()
    wait([running, caller.left] if caller else [running], seconds, FIRST_COMPLETED)
    stop_if_caller_left()
    return running.done()


def caller_left() -> bool:
    caller = _caller.get()
    return caller is not None and caller.left.done()


def stop_if_caller_left() -> None:
    if caller_left():
        raise CallerLeftError


async def gather(work: Callable[[U], Awaitable[T]], items: Iterable[U], limit: int) -> list[T]:
    """At most `limit` at a time. The first failure cancels the rest."""
    slots = asyncio.Semaphore(limit)

    async def when_free(item: U) -> T:
        async with slots:
            return await work(item)

    tasks = [asyncio.create_task(when_free(item)) for item in items]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


@cache
def _threads(process: int) -> ThreadPoolExecutor:
    """Unbounded, as they mostly wait. The loop's own few would be held while it needs them."""
    return ThreadPoolExecutor(sys.maxsize, "vald")
