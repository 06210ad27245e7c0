"""The graph's state. Whatever is here can show in a stream, a checkpoint or a trace."""

from typing import Annotated, Any, NotRequired, TypedDict

from langgraph.channels import EphemeralValue, UntrackedValue
from pydantic import BaseModel, SkipValidation
from pydantic.json_schema import SkipJsonSchema

from vald_agent.consolidation.ballot import Ruling
from vald_agent.graph.request import Pin, Request
from vald_agent.hidden import Hidden
from vald_agent.models.protocols import Reply
from vald_agent.result import Result, Score, Usage, View


class Input(TypedDict):
    images: list[Any]
    prompt: NotRequired[str | None]
    seed: NotRequired[int | None]


class Output(TypedDict):
    result: Result | None


class Progress(BaseModel):
    """What a run has found so far. It is written as plain data, which any checkpointer reads."""

    question: str = ""
    run_seed: int = 0
    pins: list[Pin] = []
    """One for each picture, in order."""
    views: list[View] = []
    views_left: int = 0
    ruling: Ruling | None = None
    late_score: Score | None = None
    usage: Usage = Usage()
    timings: dict[str, float] = {}


class State(Progress, arbitrary_types_allowed=True):
    images: list[Any] = []
    # They last one step, so that a thread's next run does not inherit them.
    prompt: Annotated[str | None, EphemeralValue] = None
    seed: Annotated[int | None, EphemeralValue] = None

    result: SkipValidation[Result | None] = None

    # Never checkpointed. After a restart, whichever is needed is loaded or asked for again.
    request: Annotated[SkipJsonSchema[Hidden[Request] | None], UntrackedValue] = None
    view_replies: Annotated[SkipJsonSchema[Hidden[dict[int, Reply]] | None], UntrackedValue] = None
    raw_reply: Annotated[SkipJsonSchema[Hidden[Reply] | None], UntrackedValue] = None
    reply: Annotated[SkipJsonSchema[Hidden[Reply] | None], UntrackedValue] = None
    """The model's own reply that `result` stands for."""


class Update(TypedDict, total=False):
    """What a node may write."""

    question: str
    run_seed: int
    pins: list[Pin]
    views: list[View]
    views_left: int
    ruling: Ruling | None
    late_score: Score | None
    usage: Usage
    timings: dict[str, float]
    result: Result | None
    view_replies: Hidden[dict[int, Reply]] | None
    raw_reply: Hidden[Reply] | None
    reply: Hidden[Reply] | None
