"""How many requests may wait, how many may compute, and how many pixels they may hold."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from starlette.exceptions import HTTPException

from vald_agent.deadline import Deadline
from vald_agent.waiting import stop_if_caller_left

_GLANCE_SECONDS = 0.1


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


class Pixels:
    """One budget of decoded pixels for all requests together."""

    def __init__(self, count: int, patience: float) -> None:
        self._count, self._free, self._patience = count, count, patience
        self._changed = threading.Condition()

    @contextmanager
    def some(self, wanted: int) -> Iterator[None]:
        """Any request that fits goes ahead, so a huge one holds up nobody while it waits."""
        wanted, deadline = min(wanted, self._count), Deadline(self._patience)
        with self._changed:
            while not self._changed.wait_for(lambda: wanted <= self._free, _GLANCE_SECONDS):
                stop_if_caller_left()
                if not deadline.left():
                    raise HTTPException(429, "The server holds all the pixels it can. Try again.")
            self._free -= wanted
        try:
            yield
        finally:
            with self._changed:
                self._free += wanted
                self._changed.notify_all()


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
