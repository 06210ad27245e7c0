"""Calling a model that is not ours, and that may have listeners of its own."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from langchain_core.callbacks import BaseCallbackManager
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import ContextThreadPoolExecutor, var_child_runnable_config
from langsmith import get_tracing_context, tracing_context

from vald_agent.deadline import current_deadline
from vald_agent.integrations.messages import Messages
from vald_agent.models.protocols import Reply
from vald_agent.waiting import gather, on_callers_loop

WRAPPED = "The wrapped model"


class Foreign:
    """Made where the host calls us, so that the final call can run as the host's own."""

    def __init__(self, concurrency: int, *, host_sees_final: bool) -> None:
        self._concurrency, self._host_sees_final = concurrency, host_sees_final
        self._config = var_child_runnable_config.get() or RunnableConfig()
        self._tracing = get_tracing_context()

    def send(
        self, invoke: Callable[[Messages], Reply], batch: Sequence[Messages], final: bool
    ) -> list[Reply]:
        """A blocking call cannot be stopped, so it runs in a thread that we can leave behind."""
        stage = "vald-answer" if final else "vald-answer_views"
        pool, deadline = ContextThreadPoolExecutor(self._concurrency, stage), current_deadline.get()
        try:
            with self._context(final):
                calls = [pool.submit(invoke, messages) for messages in batch]
            return [deadline.wait_for(call, WRAPPED) for call in calls]
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def send_on_loop(
        self, invoke: Callable[[Messages], Awaitable[Reply]], batch: Sequence[Messages], final: bool
    ) -> list[Reply]:
        with self._context(final):
            calls = on_callers_loop(gather(invoke, batch, self._concurrency))
        return current_deadline.get().wait_for(calls, WRAPPED)

    def _context(self, final: bool) -> AbstractContextManager[None]:
        if final and self._host_sees_final:
            return _running_under(self._config, self._tracing)
        # A `nostream` tag would not keep a view's picture and reply out of events and traces.
        return _running_under(
            {**self._config, "callbacks": None}, {"enabled": False, "parent": False}
        )


def spans_under(span: BaseCallbackManager | None) -> AbstractContextManager[None]:
    """In place of the host's callbacks: given beside them, each tracer would run twice."""
    config = var_child_runnable_config.get() or RunnableConfig()
    return _running_under({**config, "callbacks": span} if span else config, get_tracing_context())


@contextmanager
def _running_under(config: RunnableConfig, tracing: dict[str, Any]) -> Iterator[None]:
    token = var_child_runnable_config.set(config)
    try:
        with tracing_context(**tracing):
            yield
    finally:
        var_child_runnable_config.reset(token)
