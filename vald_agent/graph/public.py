"""The graph as strangers may use it."""

from collections.abc import Callable
from contextvars import copy_context
from typing import Annotated, Any, NotRequired, TypedDict

from langchain_core.runnables import RunnableLambda
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.channels import EphemeralValue
from langgraph.graph import START, StateGraph

from vald_agent.errors import ConfigError
from vald_agent.graph.intake import load_pictures, prompt_request
from vald_agent.graph.request import Request
from vald_agent.graph.state import Output
from vald_agent.parts import Parts
from vald_agent.result import Result
from vald_agent.waiting import in_thread


class PublicInput(TypedDict):
    images: list[Any]
    prompt: NotRequired[Annotated[str | None, EphemeralValue]]


class PublicState(PublicInput, Output):
    pass


def public_graph(
    parts: Parts, run: Callable[[Request], tuple[Result, object]]
) -> StateGraph[Any, Any, Any, Output]:
    """One node, because a client can read a graph's state, and the stages' holds scores."""
    if parts.config.on_flagged == "review":
        raise ConfigError("A public graph's sender would be its reviewer: on_flagged cannot be so.")

    def detached(state: PublicState) -> Output:
        var_child_runnable_config.set(None)  # The client's streams would reach into the stages.
        pictures = load_pictures(parts, state.get("images"), paths=())
        result, _ = run(prompt_request(parts, pictures, state.get("prompt")))
        return Output(result=result.for_strangers())

    def defend(state: PublicState) -> Output:
        return copy_context().run(detached, state)

    async def adefend(state: PublicState) -> Output:
        return await in_thread(lambda: detached(state))

    graph = StateGraph(PublicState, input_schema=PublicInput, output_schema=Output)
    return graph.add_node("vald", RunnableLambda(defend, adefend)).add_edge(START, "vald")
