"""From work that emits items as it goes to an iterator over them."""

import asyncio
import queue
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, TypeVar

from langchain_core.runnables.config import ContextThreadPoolExecutor

from vald_agent.waiting import CallerLeftError, in_thread

T = TypeVar("T")
Work = Callable[[Callable[[T], None]], None]

_DONE: Any = object()


def iterate(work: Work[T]) -> Iterator[T]:
    items: queue.SimpleQueue[T] = queue.SimpleQueue()
    left, pool = threading.Event(), ContextThreadPoolExecutor(1)

    def emit(item: T) -> None:
        if left.is_set():
            raise CallerLeftError
        items.put(item)

    running = pool.submit(work, emit)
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
    loop = asyncio.get_running_loop()

    def emit(item: T) -> None:
        loop.call_soon_threadsafe(items.put_nowait, item)

    running = asyncio.create_task(in_thread(lambda: work(emit)))
    running.add_done_callback(lambda _: emit(_DONE))
    try:
        while (item := await items.get()) is not _DONE:
            yield item
        await running
    finally:
        running.cancel()
