"""How many requests may wait, and how many may compute."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from starlette.exceptions import HTTPException


class Places:
    """Bounds the requests that wait or run. Any thread may take one."""

    def __init__(self, count: int) -> None:
        self._count, self._free = count, threading.Semaphore(count)

    @contextmanager
    def one(self) -> Iterator[None]:
        if not self._free.acquire(blocking=False):
            why = f"The server has its limit of {self._count} requests. Try again."
            raise HTTPException(429, why)
        try:
            yield
        finally:
            self._free.release()


class Cores:
    """A lone check gets every core. Checks that meet get one each, which wastes less."""

    def __init__(self) -> None:
        self._threads, self._running = torch.get_num_threads(), set[int]()
        # More at once would only take more memory. The spare covers waits for Python's lock.
        self._slots = threading.Semaphore((os.cpu_count() or 1) + 1)

    def __enter__(self) -> None:
        self._slots.acquire()
        self._running.add(threading.get_ident())
        share = max(1, self._threads // len(self._running))
        if torch.get_num_threads() != share:  # Each thread has its own count.
            torch.set_num_threads(share)

    def __exit__(self, *error: object) -> None:
        self._running.discard(threading.get_ident())
        self._slots.release()

    @contextmanager
    def lent(self) -> Iterator[None]:
        """While their holder waits for a model."""
        self.__exit__()
        try:
            yield
        finally:
            self.__enter__()
