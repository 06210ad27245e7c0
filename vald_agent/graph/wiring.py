"""The order of the stages."""

from typing import Any, Literal, TypeAlias

from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph

from vald_agent.graph.answering import answer, refuse
from vald_agent.graph.binding import bind
from vald_agent.graph.consolidating import consolidation
from vald_agent.graph.plan import Plan
from vald_agent.graph.review import review
from vald_agent.graph.screening import early_detection, triage
from vald_agent.graph.state import Input, Output, State
from vald_agent.graph.voting import answer_views, late_detection

Graph: TypeAlias = CompiledStateGraph[Any, Any, Input, Output]
Builder: TypeAlias = StateGraph[State, Any, Input, Output]

_NODES = (
    *(early_detection, triage, review),
    *(answer, refuse),
    *(answer_views, late_detection, consolidation),
)


def wire(plan: Plan, *, open_paths: bool = True) -> Builder:
    graph: Builder = StateGraph(State, input_schema=Input, output_schema=Output)
    for node in _NODES:
        graph.add_node(node.__name__, bind(node, plan, open_paths=open_paths))

    graph.add_edge(START, "early_detection")
    graph.add_edge("early_detection", "triage")
    graph.add_conditional_edges("triage", after_triage)
    graph.add_conditional_edges("review", after_review)
    graph.add_edge("answer_views", "late_detection")
    graph.add_conditional_edges("late_detection", after_late_detection)
    for last in ("answer", "refuse", "consolidation"):
        graph.add_edge(last, END)
    return graph


def after_triage(state: State) -> Literal["refuse", "review", "answer", "answer_views"]:
    actions = {pin.check.action for pin in state.pins}
    if "block" in actions:
        return "refuse"
    return "review" if "review" in actions else after_review(state)


def after_review(state: State) -> Literal["answer", "answer_views"]:
    return "answer_views" if any(pin.awaits_vote for pin in state.pins) else "answer"


def after_late_detection(state: State) -> Literal["answer_views", "consolidation", "__end__"]:
    if state.result:
        return "__end__"
    settled = state.ruling and state.ruling.settled
    return "answer_views" if state.views_left and not settled else "consolidation"
