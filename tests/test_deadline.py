"""Each model here is held until the test is over, or until the deadline has surely passed."""

import asyncio
import threading
import time

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessageChunk, HumanMessage
from langchain_core.outputs import ChatGenerationChunk

from tests.support.fakes import GullibleChat, asking, guard_parts
from vald_agent import ChatVald, ModelError, Vald, ValdMiddleware
from vald_agent.deadline import Deadline, current_deadline
from vald_agent.models.loading import shared
from vald_agent.testing import FakeModel, clean_picture, tampered_picture

MESSAGES = {
    "clean": asking(clean_picture()),
    "flagged": asking(tampered_picture()),
    "text": HumanMessage("Hello."),
}


def missing_the_deadline():
    return pytest.raises(ModelError, match="deadline of", check=lambda error: error.status == 408)


@pytest.fixture
def stuck():
    release = threading.Event()

    class Stuck(GullibleChat):
        def _generate(self, messages, **options):
            release.wait(30)
            return super()._generate(messages)

        async def _agenerate(self, messages, **options):
            await asyncio.sleep(30)
            return super()._generate(messages)

    yield Stuck()
    release.set()


@pytest.mark.parametrize("kind", MESSAGES)
@pytest.mark.parametrize("call", ["invoke", "ainvoke"])
@pytest.mark.parametrize("interface", ["chat", "middleware"])
async def test_a_wrapped_model_is_not_waited_for(stuck, kind, call, interface):
    settings, given = guard_parts(deadline=0.3), [MESSAGES[kind]]
    if interface == "chat":
        guarded = ChatVald(stuck, **settings)
    else:
        guarded = create_agent(stuck, middleware=[ValdMiddleware(**settings)])
        given = {"messages": given}
    with missing_the_deadline():
        await guarded.ainvoke(given) if call == "ainvoke" else guarded.invoke(given)
    assert stuck.seen == []


def test_a_wrapped_models_endless_stream_is_closed():
    closed = threading.Event()

    class Endless(GullibleChat):
        def _stream(self, messages, **options):
            try:
                while not closed.wait(0.01):
                    yield ChatGenerationChunk(message=AIMessageChunk("a"))
            finally:
                closed.set()

    with missing_the_deadline():
        list(ChatVald(Endless(), **guard_parts(deadline=0.3)).stream("Hello."))
    assert closed.wait(30)


def test_a_wrapped_models_own_timeout_keeps_its_class():
    class TimingOut(GullibleChat):
        def _generate(self, messages, **options):
            raise TimeoutError("its own")

    with pytest.raises(TimeoutError, match="its own"):
        ChatVald(TimingOut(), **guard_parts()).invoke("Hello.")


def test_a_local_model_stops_between_tokens(tiny):
    vald, steps = Vald(vlm=tiny("llava"), preset="off", deadline=2, max_tokens=6), []
    assert vald.ask(clean_picture()).usage.output_tokens == 6

    def slow(*call):
        steps.append(call)
        time.sleep(current_deadline.get().left() + 0.01)

    with vald.parts.vlm.model.register_forward_hook(slow), missing_the_deadline():
        vald.ask(clean_picture())
    assert len(steps) == 1


async def test_a_local_model_that_is_busy_is_not_waited_for(tiny):
    vald = Vald(vlm=tiny("llava"), preset="off", deadline=0.3)
    with vald.parts.vlm._lock, missing_the_deadline():
        await vald.aask(clean_picture())


def test_a_model_object_gets_no_further_call():
    replies = iter(["A dog.", "A cat."])

    def slow(conversation):
        time.sleep(current_deadline.get().left() + 0.01)
        return next(replies)

    with missing_the_deadline():
        Vald(**guard_parts(vlm=FakeModel(slow), deadline=0.3)).ask(tampered_picture())


def test_the_time_spent_loading_a_model_is_not_counted():
    deadline, meanwhile = Deadline(100, started=time.monotonic() - 200), []

    def build(source):
        meanwhile.append(deadline.left())
        return FakeModel(str)

    before = deadline.left()
    shared(build, "a first download")
    assert before < deadline.left() < 100
    assert meanwhile == [100]
