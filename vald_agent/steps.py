"""Logic written once that runs both synchronously and asynchronously.

A function that waits on a model is a generator, and hands each wait to its driver with
`reply = yield from call(model.generate, model.agenerate, ...)`.
"""

import asyncio
from collections.abc import Awaitable, Callable, Generator, Iterable
from functools import partial
from typing import Any, NamedTuple, ParamSpec, TypeVar, cast

T = TypeVar("T")
U = TypeVar("U")
P = ParamSpec("P")


class Call(NamedTuple):
    run: Callable[[], Any]
    arun: Callable[[], Awaitable[Any]]


class _Finished(NamedTuple):
    value: Any


Steps = Generator[Call, Any, T]


def call(
    run: Callable[P, T], arun: Callable[P, Awaitable[T]], *args: P.args, **kwargs: P.kwargs
) -> Steps[T]:
    return cast(T, (yield Call(partial(run, *args, **kwargs), partial(arun, *args, **kwargs))))


def drive(steps: Steps[T]) -> T:
    step = _advance(steps.send, None)
    while isinstance(step, Call):
        try:
            resume = partial(_advance, steps.send, step.run())
        except Exception as error:
            resume = partial(_advance, steps.throw, error)
        step = resume()
    return cast(T, step.value)


async def adrive(steps: Steps[T]) -> T:
    """The code between calls decodes and scores pictures, so it runs off the event loop."""
    step = await asyncio.to_thread(_advance, steps.send, None)
    while isinstance(step, Call):
        try:
            resume = partial(_advance, steps.send, await step.arun())
        except Exception as error:
            resume = partial(_advance, steps.throw, error)
        step = await asyncio.to_thread(resume)
    return cast(T, step.value)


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


def _advance(resume: Callable[[Any], Call], value: Any) -> Call | _Finished:
    try:
        return resume(value)
    except StopIteration as stop:  # It cannot cross a future.
        return _Finished(stop.value)
