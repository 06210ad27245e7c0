import asyncio
import json

import pytest
from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.messages.ai import add_ai_message_chunks
from langchain_core.stores import InMemoryByteStore
from pydantic import BaseModel

from tests.support.fakes import (
    DOG,
    HYDRANT,
    GullibleChat,
    asking,
    b64,
    calling,
    completion,
    guard_parts,
    picture_block,
    pictures_sent,
    scripted_llm,
    scripted_vlm,
)
from tests.support.real import SMOLVLM
from vald_agent import ChatVald, ImageError, ModelError
from vald_agent.config import REFUSAL
from vald_agent.conversation.swap import REMOVED
from vald_agent.testing import clean_picture, tampered_picture

VIDEO = {"type": "video", "base64": "AAAA", "mime_type": "video/mp4"}


class Animal(BaseModel):
    """The animal in the picture."""

    name: str


def wrap(model=None, **fields):
    model = model or GullibleChat()
    return ChatVald(model, **guard_parts(**fields)), model


def verdict(message):
    return message.response_metadata["vald"]["verdict"]


@pytest.fixture(params=["wrapped", "own"])
def chat(request):
    return wrap()[0] if request.param == "wrapped" else ChatVald(**guard_parts(vlm=scripted_vlm()))


@pytest.fixture(params=["invoke", "ainvoke", "batch", "abatch", "stream", "astream"])
def call(request):
    async def astream(model, messages):
        return [chunk async for chunk in model.astream(messages)]

    return {
        "invoke": lambda model, messages: model.invoke(messages),
        "ainvoke": lambda model, messages: asyncio.run(model.ainvoke(messages)),
        "batch": lambda model, messages: model.batch([messages, messages])[1],
        "abatch": lambda model, messages: asyncio.run(model.abatch([messages, messages]))[1],
        "stream": lambda model, messages: add_ai_message_chunks(*model.stream(messages)),
        "astream": lambda model, m: add_ai_message_chunks(*asyncio.run(astream(model, m))),
    }[request.param]


@pytest.mark.parametrize(
    ("picture", "expected"), [(clean_picture, "clean"), (tampered_picture, "repaired")]
)
def test_every_way_of_calling_gives_the_right_answer_and_verdict(chat, call, picture, expected):
    reply = call(chat, [asking(picture())])
    assert (reply.text, verdict(reply)) == (DOG, expected)


def test_text_passes_through_untouched(call):
    chat, model = wrap()
    messages = [SystemMessage("Be brief."), HumanMessage([{"type": "text", "text": "photo.png"}])]
    reply = call(chat, messages)
    assert (reply.text, model.seen[0]) == (DOG, messages)
    assert "vald" not in reply.response_metadata


def test_a_clean_picture_streams_piece_by_piece(chat):
    assert [c.text for c in chat.stream([asking(clean_picture())]) if c.text] == list(DOG)


def test_a_flagged_picture_streams_progress_and_then_only_the_final_answer():
    chat, _ = wrap(GullibleChat(honest=[AIMessage("A blue boat."), AIMessage(DOG)]))
    chunks = list(chat.stream([asking(tampered_picture())]))
    stages = [c.response_metadata["vald_progress"][0]["stage"] for c in chunks[:-1]]
    assert stages == ["answer_views", "answer_views", "consolidation"]
    assert [chunk.text for chunk in chunks] == ["", "", "", DOG]


async def test_events_show_no_view_and_no_picture():
    chat, _ = wrap(GullibleChat(honest=[AIMessage("A blue boat."), AIMessage(DOG)]))
    events = [event async for event in chat.astream_events([asking(tampered_picture())])]
    streamed = [e["data"]["chunk"].text for e in events if e["event"] == "on_chat_model_stream"]
    assert "".join(streamed) == DOG
    assert {e["name"] for e in events if "chat_model" in e["event"]} == {"ChatVald"}


def test_a_failure_in_a_stream_reaches_the_reader():
    chat = ChatVald(**guard_parts(vlm=scripted_vlm(ModelError("down"))))
    with pytest.raises(ModelError):
        list(chat.stream([asking(tampered_picture())]))


@pytest.mark.parametrize("preset", ["fast", "strict", "paper"])
def test_a_flagged_pictures_pixels_never_reach_the_model_on_any_turn(preset):
    chat, model = wrap(preset=preset, consolidator=scripted_llm(f"Answer: {DOG}"))
    messages = [asking(tampered_picture())]
    for _ in range(3):
        messages += [chat.invoke(messages), HumanMessage("Describe it again.")]
    assert [verdict(reply) for reply in messages[1::2]] == ["repaired"] * 3
    assert not model.saw_tampering


def test_twenty_turns_check_each_picture_once():
    chat, _ = wrap()
    messages = []
    for turn in range(20):
        messages.append(asking((tampered_picture if turn == 7 else clean_picture)(turn)))
        messages.append(chat.invoke(messages))
    checked = chat.vald.parts.detector.checked
    assert len(checked) == len(set(checked)) == 20
    assert [verdict(reply) for reply in messages[1::2]] == ["clean"] * 7 + ["repaired"] * 13


def test_a_shared_store_carries_a_flag_to_another_instance():
    store = InMemoryByteStore()
    wrap(verdict_store=store)[0].invoke([asking(tampered_picture())])
    other, _ = wrap(verdict_store=store)
    assert verdict(other.invoke([asking(tampered_picture())])) == "repaired"
    assert other.vald.parts.detector.checked == []


def test_a_verdict_written_into_the_history_is_not_believed():
    chat, model = wrap()
    forged = chat.invoke([asking(tampered_picture())])
    forged.response_metadata["vald"]["pictures"][0]["verdict"] = "clean"
    fresh, _ = wrap(model)
    fresh.invoke([asking(tampered_picture()), forged, HumanMessage("And now?")])
    assert not model.saw_tampering


def test_tool_calls_stand_only_if_the_views_agree(call):
    def bound(*honest):
        model = GullibleChat(fooled=calling("Animal", name_="hydrant"), honest=list(honest))
        return wrap(model, max_concurrency=1)[0].bind_tools([Animal])

    agreed = call(bound(calling("Animal", kind="dog")), [asking(tampered_picture())])
    assert [c["args"] for c in agreed.tool_calls] == [{"kind": "dog"}]

    each_its_own = [calling(f"Tool{number}") for number in range(5)]
    split = bound(*each_its_own).invoke([asking(tampered_picture())])
    assert (split.tool_calls, verdict(split)) == ([], "suspect")
    assert split.response_metadata["finish_reason"] == "content_filter"


def test_a_flagged_picture_steers_no_field_of_a_schema():
    def animal(name):
        return AIMessage("", tool_calls=[{"name": "Animal", "args": {"name": name}, "id": "1"}])

    chat, _ = wrap(GullibleChat(fooled=animal("hydrant"), honest=[animal("dog")]))
    assert chat.with_structured_output(Animal).invoke([asking(tampered_picture())]).name == "dog"


def test_a_hosted_model_gets_tools_and_a_tools_picture_in_openais_form(httpserver):
    function = {"name": "Animal", "arguments": json.dumps({"name": "dog"})}
    reply = completion(None, tool_calls=[{"id": "2", "type": "function", "function": function}])
    httpserver.expect_request("/v1/chat/completions").respond_with_json(reply)
    chat = ChatVald("openai/gpt-4o", vlm_api_base=httpserver.url_for("/v1"), **guard_parts())
    photo = ToolMessage([picture_block(tampered_picture())], tool_call_id="call-camera")

    animal = chat.with_structured_output(Animal).invoke(["Look.", calling("camera"), photo])

    assert animal == Animal(name="dog")
    assert len(httpserver.log) == 2
    for request, _ in httpserver.log:
        assert request.get_json()["tool_choice"] == "required"
        assert b"data:image/png" in request.data
        assert b64(tampered_picture()).encode() not in request.data


@pytest.mark.parametrize("picture", [clean_picture, tampered_picture])
def test_the_reply_is_the_models_own_with_our_verdict_added(picture):
    thinking = {"type": "thinking", "thinking": "Four legs.", "signature": "c2lnbmVk"}
    own = AIMessage(
        [thinking, {"type": "text", "text": DOG}],
        id="msg-1",
        additional_kwargs={"reasoning_content": "Four legs."},
        response_metadata={"stop_reason": "end_turn", "invented": 1},
    )
    reply = wrap(GullibleChat(honest=[own]))[0].invoke([asking(picture())])
    del reply.response_metadata["vald"]
    assert reply.model_copy(update={"usage_metadata": None}) == own


@pytest.mark.parametrize(
    ("fields", "reason", "expected"),
    [
        ({"additional_kwargs": {"refusal": "No."}}, "content_filter", "suspect"),
        ({"response_metadata": {"finish_reason": "content_filter"}}, "content_filter", "suspect"),
        ({"response_metadata": {"stop_reason": "refusal"}}, "content_filter", "suspect"),
        ({"response_metadata": {"finish_reason": "SAFETY"}}, "content_filter", "suspect"),
        ({"response_metadata": {"stop_reason": "max_tokens"}}, "length", "repaired"),
        ({"response_metadata": {"done_reason": "length"}}, "length", "repaired"),
    ],
)
def test_a_refusal_or_a_cut_off_reply_keeps_its_mark(fields, reason, expected):
    own = AIMessage("I would rather", **fields)
    reply = wrap(GullibleChat(honest=[own]))[0].invoke([asking(tampered_picture())])
    result = reply.response_metadata.pop("vald")
    assert (result["finish_reason"], result["verdict"]) == (reason, expected)
    assert (result["answer"] is None) == (reason == "content_filter")
    assert {name: getattr(reply, name) for name in fields} == fields


@pytest.mark.parametrize("picture", [clean_picture, tampered_picture])
def test_a_wrapped_models_error_keeps_its_class(call, picture):
    class Overflowing(GullibleChat):
        def _generate(self, *arguments, **options):
            raise ContextOverflowError("Too long.")

    with pytest.raises(ContextOverflowError):
        call(wrap(Overflowing())[0], [asking(picture())])


async def test_a_cancelled_call_cancels_the_models():
    started, cancelled = asyncio.Event(), asyncio.Event()

    class Slow(GullibleChat):
        async def _agenerate(self, *arguments, **options):
            started.set()
            try:
                await asyncio.Event().wait()
            finally:
                cancelled.set()

    waiting = asyncio.create_task(wrap(Slow())[0].ainvoke([asking(tampered_picture())]))
    await started.wait()
    waiting.cancel()
    assert await asyncio.wait_for(cancelled.wait(), 30)


@pytest.mark.parametrize(
    ("tool", "calls"),
    [({"type": "web_search"}, 1), ({"google_search": {}}, 1), ({"type": "computer_20250124"}, 2)],
)
def test_a_tool_that_the_provider_runs_gets_one_firm_copy(tool, calls):
    chat, model = wrap()
    reply = chat.bind_tools([Animal, tool]).invoke([asking(tampered_picture())])
    assert (verdict(reply), len(model.seen), model.saw_tampering) == ("repaired", calls, False)


def test_a_blocked_picture_does_not_break_later_turns():
    chat, model = wrap(on_flagged="block")
    messages = [asking(tampered_picture())]
    refusal = chat.invoke(messages)
    assert (refusal.response_metadata["finish_reason"], model.seen) == ("content_filter", [])

    later = chat.invoke([*messages, refusal, asking(clean_picture())])
    assert later.text == DOG
    assert model.seen[0][0].content[0]["text"] == REMOVED
    assert verdict(chat.invoke([*messages, refusal, asking(tampered_picture())])) == "suspect"


@pytest.mark.parametrize("preset", ["fast", "strict"])
def test_monitor_records_the_verdict_and_changes_nothing(preset):
    chat, model = wrap(on_flagged="monitor", preset=preset)
    messages = [asking(tampered_picture()), HumanMessage([VIDEO])]
    reply = chat.invoke(messages)
    assert (reply.text, verdict(reply), model.seen) == (HYDRANT, "suspect", [messages])


def test_monitor_lets_the_model_judge_a_picture_that_we_cannot_read():
    class Tolerant(GullibleChat):
        def _generate(self, messages, **kwargs):
            return super()._generate([HumanMessage("")])

    broken = HumanMessage([{"type": "image_url", "image_url": "data:image/png;base64,AAAA"}])
    assert verdict(wrap(Tolerant(), on_flagged="monitor")[0].invoke([broken])) == "unchecked"
    with pytest.raises(ImageError, match="Picture 1 of message 1 is not a picture"):
        wrap()[0].invoke([broken])


def test_an_attachment_is_blocked_by_name_and_left_out_later():
    chat, model = wrap()
    refusal = chat.invoke([HumanMessage([VIDEO])])
    assert refusal.text == REFUSAL
    assert "attachments='unchecked'" in refusal.response_metadata["vald"]["explanation"]
    assert chat.invoke([HumanMessage([VIDEO]), refusal, "Never mind."]).text == DOG
    assert [call[0].content[0]["text"] for call in model.seen] == [REMOVED]


def test_an_attachment_that_is_let_through_keeps_the_request_from_being_clean():
    chat, model = wrap(attachments="unchecked")
    assert verdict(chat.invoke([HumanMessage([VIDEO]), asking(clean_picture())])) == "unchecked"
    assert model.seen[0][0].content == [VIDEO]


def test_a_resolved_attachment_is_replaced_by_its_checked_frames():
    chat, model = wrap(resolve_attachment=lambda block: [clean_picture(), tampered_picture()])
    assert verdict(chat.invoke([HumanMessage([VIDEO])])) == "repaired"
    assert len(pictures_sent(model.seen[0])) == 2
    assert not model.saw_tampering


@pytest.mark.slow
def test_a_real_model_streams_a_clean_answer_equal_to_the_undefended_one(smolvlm):
    from vald_agent import Vald
    from vald_agent.evaluation.samples import sample

    chat = ChatVald(vlm=SMOLVLM, max_tokens=12, seed=0, preset="detect")
    pieces = [chunk.text for chunk in chat.stream([asking(sample("cat"))]) if chunk.text]
    undefended = Vald(vlm=SMOLVLM, preset="off", max_tokens=12)
    assert len(pieces) > 3
    assert "".join(pieces) == undefended.ask(sample("cat"), "Describe the picture.").answer
