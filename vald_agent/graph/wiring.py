"""The order of the stages."""

from collections.abc import Callable
from typing import Any, Literal, TypeAlias

from langchain_core.runnables import RunnableLambda
from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph

from vald_agent.graph.nodes import Nodes, Update
from vald_agent.graph.screening import Policy
from vald_agent.graph.state import Input, Output, State
from vald_agent.parts import Parts
from vald_agent.steps import Steps, adrive, drive

Graph: TypeAlias = CompiledStateGraph[State, Any, Input, Output]
Builder: TypeAlias = StateGraph[State, Any, Input, Output]


def wire(parts: Parts, policy: Policy, *, open_paths: bool) -> Builder:
    nodes = Nodes(parts, policy, open_paths=open_paths)
    graph: Builder = StateGraph(State, input_schema=Input, output_schema=Output)
    for node in (nodes.early_detection, nodes.review, nodes.refuse):
        graph.add_node(node)
    for steps in (nodes.answer, nodes.answer_views, nodes.late_detection, nodes.consolidation):
        graph.add_node(steps.__name__, _sync_and_async(steps))

    graph.add_edge(START, "early_detection")
    graph.add_conditional_edges("early_detection", after_early_detection)
    graph.add_conditional_edges("review", after_review)
    graph.add_edge("answer_views", "late_detection")
    graph.add_conditional_edges("late_detection", after_late_detection)
    for last in ("answer", "refuse", "consolidation"):
        graph.add_edge(last, END)
    return graph


def after_early_detection(state: State) -> Literal["refuse", "review", "answer", "answer_views"]:
    if "block" in _actions(state):
        return "refuse"
    return "review" if "review" in _actions(state) else after_review(state)


def after_review(state: State) -> Literal["answer", "answer_views"]:
    return "answer_views" if "repair" in _actions(state) else "answer"


def after_late_detection(state: State) -> Literal["answer_views", "consolidation", "__end__"]:
    if state["result"]:
        return "__end__"
    return "answer_views" if state["wants_views"] else "consolidation"


def _actions(state: State) -> set[str]:
    return {check["action"] for check in state["draft"]["pictures"]}


def _sync_and_async(node: Callable[[State], Steps[Update]]) -> RunnableLambda[State, Update]:
    async def arun(state: State) -> Update:
        return await adrive(node(state))

    return RunnableLambda(lambda state: drive(node(state)), arun, name=node.__name__)
