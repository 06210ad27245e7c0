"""The graph's state. Whatever is here can show in a stream, a checkpoint or a trace."""

from typing import Any, NotRequired, TypedDict

from vald_agent.result import Result


class Input(TypedDict):
    images: list[Any]
    prompt: NotRequired[str | None]
    seed: NotRequired[int | None]


class Output(TypedDict):
    result: Result | None


class State(Input, Output):
    run: str
    """Finds this run's pictures again in the next node."""
    draft: dict[str, Any]
    """The result so far, as plain data that any checkpointer can read back."""
    wants_views: bool
