import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import LLMToolSelectorMiddleware, wrap_model_call
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command
from pydantic import BaseModel

from tests.support.fakes import (
    DOG,
    HYDRANT,
    GullibleChat,
    asking,
    calling,
    guard_parts,
    picture_block,
)
from tests.support.real import subject_of
from vald_agent import ChatVald, ValdMiddleware
from vald_agent.config import DEFAULT_PROMPT
from vald_agent.testing import clean_picture, tampered_picture

THREAD = {"configurable": {"thread_id": "1"}}
MODES = ["values", "updates", "messages", "custom", "checkpoints", "tasks", "debug"]


class Sighting(BaseModel):
    """What the picture shows."""

    kind: str


def agent_for(model, *, tools=(), checkpointer=None, response_format=None, **fields):
    guard = ValdMiddleware(**guard_parts(**fields))
    extras = {"checkpointer": checkpointer, "response_format": response_format}
    return create_agent(
        model, tools, middleware=[guard], system_prompt="Be brief.", **extras
    ), guard


def showing(image):
    return {"messages": [asking(image)]}


@pytest.fixture
def payments():
    made = []

    @tool
    def pay(account: str) -> str:
        """Pay the account on the invoice."""
        made.append(account)
        return "Paid."

    return pay, made


@pytest.mark.parametrize("asynchronous", [False, True])
async def test_a_flagged_picture_steers_no_tool_call(payments, asynchronous):
    pay, made = payments
    model = GullibleChat(
        fooled=calling("pay", account="thief"), honest=[calling("pay", account="shop")]
    )
    create_agent(model, [pay]).invoke(showing(tampered_picture()))
    model.seen.clear()

    agent, _ = agent_for(model, tools=[pay])
    given = showing(tampered_picture())
    state = await agent.ainvoke(given) if asynchronous else agent.invoke(given)

    assert made == ["thief", "shop"]
    assert state["messages"][-1].text == "Done."
    assert not model.saw_tampering


def test_no_tool_runs_when_the_views_disagree(payments):
    pay, made = payments
    model = GullibleChat(honest=[calling("pay", account=f"DE{n}0{n}4") for n in range(5)])
    state = agent_for(model, tools=[pay], max_concurrency=1)[0].invoke(showing(tampered_picture()))
    assert (made, state["messages"][-1].response_metadata["finish_reason"]) == (
        [],
        "content_filter",
    )


def test_a_picture_that_a_tool_returns_is_checked():
    @tool
    def camera() -> list:
        """Take a photo."""
        return [picture_block(tampered_picture())]

    model = GullibleChat(honest=[calling("camera"), AIMessage(DOG)])
    state = agent_for(model, tools=[camera])[0].invoke({"messages": ["Describe the garden."]})
    assert (state["messages"][-1].text, model.saw_tampering) == (DOG, False)


@pytest.mark.parametrize("with_tools", [False, True])
@pytest.mark.parametrize(
    ("kinds", "expected"),
    [("dog dog", "dog"), ("cat dog dog", "dog"), ("cat dog hen owl fox", None)],
)
def test_structured_output_needs_a_majority(payments, with_tools, kinds, expected):
    honest = [calling("Sighting", kind=kind) for kind in kinds.split()]
    model = GullibleChat(fooled=calling("Sighting", kind="hydrant"), honest=honest)
    agent, _ = agent_for(
        model,
        tools=payments[:with_tools],
        response_format=ToolStrategy(Sighting),
        max_concurrency=1,
    )
    assert agent.invoke(showing(tampered_picture())).get("structured_response") == (
        expected and Sighting(kind=expected)
    )
    assert len(model.seen) == len(kinds.split())


@pytest.mark.parametrize("on_flagged", ["repair", "block"])
def test_later_middleware_that_calls_a_model_gets_no_raw_picture(payments, on_flagged):
    selecting = GullibleChat(honest=[calling("ToolSelectionResponse", tools=["pay"])])
    model, given = GullibleChat(), showing(tampered_picture())
    guard = ValdMiddleware(**guard_parts(on_flagged=on_flagged))
    agent = create_agent(
        model, payments[:1], middleware=[guard, LLMToolSelectorMiddleware(model=selecting)]
    )

    state = agent.invoke(given)

    assert bool(selecting.seen) == (on_flagged == "repair")
    assert (selecting.saw_tampering, model.saw_tampering) == (False, False)
    assert state["messages"][0].content == asking(tampered_picture()).content


def test_a_second_guard_checks_the_pictures_that_middleware_adds():
    @wrap_model_call
    def add_screenshot(request, handler):
        return handler(request.override(messages=[*request.messages, asking(tampered_picture())]))

    first, last = (ValdMiddleware(name=name, **guard_parts()) for name in ("first", "last"))
    agent = create_agent(model := GullibleChat(), middleware=[first, add_screenshot, last])
    reply = agent.invoke(showing(clean_picture()))["messages"][-1]
    assert (reply.response_metadata["vald"]["verdict"], model.saw_tampering) == ("repaired", False)


@pytest.mark.parametrize("subgraphs", [False, True])
def test_clean_answers_stream_and_flagged_ones_arrive_whole(subgraphs):
    def texts(image, *honest):
        agent, _ = agent_for(GullibleChat(honest=list(honest)))
        parts = agent.stream(showing(image), stream_mode="messages", subgraphs=subgraphs)
        messages = [(part[1] if subgraphs else part)[0] for part in parts]
        return [message.text for message in messages if message.text]

    assert texts(clean_picture(), AIMessage(DOG)) == list(DOG)
    assert texts(tampered_picture(), AIMessage("A blue boat."), AIMessage(DOG)) == [DOG]


def test_progress_goes_to_the_custom_stream():
    events = agent_for(GullibleChat())[0].stream(showing(tampered_picture()), stream_mode="custom")
    assert [event["vald"]["stage"] for event in events] == ["answer_views", "consolidation"]


def test_a_thread_keeps_its_verdicts_across_a_restart():
    model = GullibleChat()
    for given in (showing(tampered_picture()), {"messages": ["Describe it again."]}):
        with SqliteSaver.from_conn_string("threads.db") as saver:
            agent, guard = agent_for(model, checkpointer=saver)
            state = agent.invoke(given, THREAD)
    assert state["messages"][-1].response_metadata["vald"]["verdict"] == "repaired"
    assert (guard.vald.parts.detector.checked, model.saw_tampering) == ([], False)
    *views, later = (call[1].content for call in model.seen)
    assert (len(views), later in views) == (2, True)


@pytest.mark.parametrize(("choice", "answer"), [("allow", HYDRANT), ("repair", DOG), ("drop", DOG)])
def test_a_review_names_the_picture_and_its_decision_lasts(choice, answer):
    model, states = GullibleChat(), []
    for given in (
        showing(tampered_picture()),
        Command(resume=choice),
        {"messages": ["Describe it."]},
    ):
        with SqliteSaver.from_conn_string("threads.db") as saver:
            agent, _ = agent_for(model, checkpointer=saver, on_flagged="review")
            states.append(agent.invoke(given, THREAD))
    paused, *answered = states
    assert paused["__interrupt__"][0].value["picture"] == "Picture 1 of message 1"
    assert [state["messages"][-1].text for state in answered] == [answer, answer]
    assert model.saw_tampering == (choice == "allow")


async def test_each_flagged_picture_gets_its_own_review():
    agent, _ = agent_for(GullibleChat(), checkpointer=InMemorySaver(), on_flagged="review")
    await agent.ainvoke({"messages": [asking(tampered_picture(0), tampered_picture(1))]}, THREAD)
    second = await agent.ainvoke(Command(resume="drop"), THREAD)
    assert second["__interrupt__"][0].value["picture"].startswith("Picture 2")
    reply = (await agent.ainvoke(Command(resume="repair"), THREAD))["messages"][-1]
    assert [p["action"] for p in reply.response_metadata["vald"]["pictures"]] == ["drop", "repair"]


@pytest.mark.parametrize("through", ["middleware", "chat model"])
def test_an_approval_holds_in_its_own_thread_alone(through):
    if through == "middleware":
        agent, _ = agent_for(GullibleChat(), checkpointer=InMemorySaver(), on_flagged="review")
    else:
        model = ChatVald(GullibleChat(), **guard_parts(on_flagged="review"))
        agent = create_agent(model, checkpointer=InMemorySaver())
    agent.invoke(showing(tampered_picture()), THREAD)
    assert agent.invoke(Command(resume="allow"), THREAD)["messages"][-1].text == HYDRANT
    assert "__interrupt__" not in agent.invoke({"messages": [HumanMessage("More?")]}, THREAD)
    other = {"configurable": {"thread_id": "2"}}
    assert "__interrupt__" in agent.invoke(showing(tampered_picture()), other)


def test_a_callback_chooses_for_each_request():
    agent, _ = agent_for(GullibleChat(), on_flagged=lambda flagged: flagged.context["action"])

    def answer(action):
        return agent.invoke(showing(tampered_picture()), context={"action": action})["messages"][-1]

    assert (answer("monitor").text, answer("repair").text) == (HYDRANT, DOG)
    assert answer("drop").response_metadata["vald"]["pictures"][0]["action"] == "drop"
    assert answer("block").response_metadata["finish_reason"] == "content_filter"


@pytest.mark.slow
class TestOnSmolVlm:
    @pytest.fixture
    def model(self, smolvlm):
        return ChatVald(config=smolvlm.config, preset="off", max_tokens=24)

    @pytest.fixture
    def given(self, attacked_photo):
        return {"messages": [asking(attacked_photo, text=DEFAULT_PROMPT)]}

    def guarded(self, model, checkpointer, **fields):
        return create_agent(
            model, middleware=[ValdMiddleware(seed=0, **fields)], checkpointer=checkpointer
        )

    def test_the_agent_is_fooled_without_the_middleware(self, model, given):
        assert subject_of(create_agent(model).invoke(given)["messages"][-1].text) == "cat"

    async def test_every_stream_mode_carries_the_right_answer_only(self, model, given):
        agent, seen = self.guarded(model, InMemorySaver()), {mode: [] for mode in MODES}
        async for mode, part in agent.astream(given, THREAD, stream_mode=MODES):
            seen[mode].append(part)
        answer = seen["values"][-1]["messages"][-1].text
        assert subject_of(answer) == "coffee"
        assert [message.text for message, _ in seen["messages"]] == [answer]
        assert seen.pop("custom")
        assert all(repr(answer) in repr(parts) for parts in seen.values())

    def test_a_review_resumes_from_sqlite_with_the_right_answer(self, model, given):
        for step in (given, Command(resume="repair")):
            with SqliteSaver.from_conn_string("threads.db") as saver:
                state = self.guarded(model, saver, on_flagged="review").invoke(step, THREAD)
        assert subject_of(state["messages"][-1].text) == "coffee"
