"""From work that emits items as it goes to an iterator over them."""

import asyncio
import queue
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, TypeVar

from langchain_core.runnables.config import ContextThreadPoolExecutor

from vald_agent.steps import Steps, adrive, drive

T = TypeVar("T")
Work = Callable[[Callable[[T], None]], Steps[None]]

_DONE: Any = object()


class _ReaderLeftError(Exception):
    """Stops a model that is generating for nobody."""


def iterate(work: Work[T]) -> Iterator[T]:
    items: queue.SimpleQueue[T] = queue.SimpleQueue()
    left, pool = threading.Event(), ContextThreadPoolExecutor(1)
    running = pool.submit(drive, work(_until(left, items.put)))
    running.add_done_callback(lambda _: items.put(_DONE))
    try:
        while (item := items.get()) is not _DONE:
            yield item
        running.result()
    finally:
        left.set()
        pool.shutdown(wait=False)


async def aiterate(work: Work[T]) -> AsyncIterator[T]:
    items: asyncio.Queue[T] = asyncio.Queue()
    left, loop = threading.Event(), asyncio.get_running_loop()

    def put(item: T) -> None:
        loop.call_soon_threadsafe(items.put_nowait, item)

    running = asyncio.create_task(adrive(work(_until(left, put))))
    running.add_done_callback(lambda _: put(_DONE))
    try:
        while (item := await items.get()) is not _DONE:
            yield item
        await running
    finally:
        left.set()
        running.cancel()


def _until(left: threading.Event, put: Callable[[T], None]) -> Callable[[T], None]:
    def emit(item: T) -> None:
        if left.is_set():
            raise _ReaderLeftError
        put(item)

    return emit
