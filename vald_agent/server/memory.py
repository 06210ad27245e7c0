"""Giving back the memory of requests that are over."""

import asyncio
import ctypes
import gc
import os
import platform
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

_SECONDS = 5
_M_ARENA_MAX = -8
_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def share_heaps() -> None:
    """glibc gives threads heaps of their own, and each grows to the largest photo it has met."""
    if _glibc:
        _glibc.mallopt(_M_ARENA_MAX, 2)


def share_kernels() -> None:
    """PyTorch compiles CPU kernels for each size of picture, and each thread keeps 1,024 of them.

    oneDNN keeps as many again for all threads together, which is enough.
    """
    os.environ.setdefault("LRU_CACHE_CAPACITY", "16")


@asynccontextmanager
async def collecting() -> AsyncIterator[None]:
    """An error, or an HTTP client's reply, holds its request in a cycle of references.

    Python collects cycles by their count of objects, and a few of these can weigh a gigabyte.
    """

    async def collect() -> None:
        while True:
            await asyncio.sleep(_SECONDS)
            gc.collect()
            if _glibc:
                await asyncio.to_thread(_glibc.malloc_trim, 0)

    task = asyncio.create_task(collect())
    try:
        yield
    finally:
        task.cancel()
