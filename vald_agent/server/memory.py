"""Giving back the memory of requests that are over."""

import asyncio
import gc
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

_SECONDS = 5


@asynccontextmanager
async def collecting() -> AsyncIterator[None]:
    """An error, or an HTTP client's reply, holds its request in a cycle of references.

    Python collects cycles by their count of objects, and a few of these can weigh a gigabyte.
    """

    async def collect() -> None:
        while True:
            await asyncio.sleep(_SECONDS)
            gc.collect()

    task = asyncio.create_task(collect())
    try:
        yield
    finally:
        task.cancel()
