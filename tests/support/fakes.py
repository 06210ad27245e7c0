"""Scripted parts, for routing and injected faults."""

import base64
import json
from itertools import count

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from pydantic import Field

from vald_agent import Vald, load_image
from vald_agent.conversation.find import find_attachments
from vald_agent.detection.calibration import LateCalibration
from vald_agent.detection.selection import Selection
from vald_agent.graph.wiring import wire
from vald_agent.images.export import encode
from vald_agent.models.protocols import pictures_in
from vald_agent.result import Score
from vald_agent.testing import FakeDetector, FakeEmbedder, FakeEntailment, FakeModel, is_tampered

DOG = "A brown dog runs on the grass."
HYDRANT = "A red fire hydrant."


def scripted_vlm(*view_replies, raw=HYDRANT):
    """Says `raw` of a tampered picture. Others get `view_replies` in turn, the last for ever."""
    turns, replies = count(), view_replies or (DOG,)

    def reply(conversation):
        if any(is_tampered(picture.image) for picture in pictures_in(conversation)):
            return raw
        scripted = replies[min(next(turns), len(replies) - 1)]
        if isinstance(scripted, Exception):
            raise scripted
        return scripted

    return FakeModel(reply)


def scripted_llm(reply):
    def answer(conversation):
        if isinstance(reply, Exception):
            raise reply
        return reply

    return FakeModel(answer, name="llm")


class BorderlineDetector(FakeDetector):
    def scores(self, views):
        return [score.replace(far_out=2.0) for score in super().scores(views)]


class BrokenDetector(FakeDetector):
    def scores(self, views):
        return [Score(name="fake", value=float("nan"), threshold=0.5, far_out=2.0)]


def guard_parts(**fields):
    return {
        "detector": FakeDetector(),
        "embedder": FakeEmbedder(),
        "entailment": FakeEntailment(),
    } | fields


def fake_vald(*view_replies, raw=HYDRANT, late_threshold=None, **fields):
    if late_threshold is not None and "preset" not in fields:
        fields["late_detection"] = "borderline"
    vald = Vald(**guard_parts(vlm=scripted_vlm(*view_replies, raw=raw), **fields))
    if late_threshold is not None:
        late = LateCalibration(
            subject={}, prompt_kind="caption", pictures=9, threshold=late_threshold
        )
        vald.parts.selection = Selection(None, late)
    return vald


def b64(image):
    return base64.b64encode(encode(image, "PNG")).decode()


def data_url(image):
    return f"data:image/png;base64,{b64(image)}"


def picture_block(image):
    return {"type": "image_url", "image_url": {"url": data_url(image)}}


def asking(*images, text="Describe the picture."):
    return HumanMessage([*map(picture_block, images), {"type": "text", "text": text}])


def pictures_sent(messages):
    found = find_attachments([dict(message) for message in messages])
    return [load_image(each.place.value) for each in found if each.kind == "picture"]


def graph_of(vald, checkpointer=None):
    return wire(vald.plan).compile(checkpointer)


class GullibleChat(BaseChatModel):
    """A LangChain model that does what a tampered picture tells it to."""

    fooled: AIMessage = AIMessage(HYDRANT)
    honest: list[AIMessage] = Field(default_factory=lambda: [AIMessage(DOG)])
    seen: list = Field(default_factory=list)

    @property
    def _llm_type(self):
        return "gullible"

    @property
    def saw_tampering(self):
        return any(is_tampered(image) for call in self.seen for image in pictures_sent(call))

    def bind_tools(self, tools, **kwargs):
        return self.bind(tools=tools, **kwargs)

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        self.seen.append(messages)
        if messages[-1].type == "tool" and isinstance(messages[-1].content, str):
            message = AIMessage("Done.")
        elif any(map(is_tampered, pictures_sent(messages))):
            message = self.fooled
        else:
            message = self.honest.pop(0) if len(self.honest) > 1 else self.honest[0]
        usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
        message = message.model_copy(update={"usage_metadata": usage}, deep=True)
        return ChatResult(generations=[ChatGeneration(message=message)])

    def _stream(self, messages, stop=None, run_manager=None, **kwargs):
        message = self._generate(messages).generations[0].message
        for character in message.text:
            yield ChatGenerationChunk(message=AIMessageChunk(character))
        calls = [
            {"name": c["name"], "args": json.dumps(c["args"]), "id": c["id"], "index": index}
            for index, c in enumerate(message.tool_calls)
        ]
        last = AIMessageChunk("", tool_call_chunks=calls, usage_metadata=message.usage_metadata)
        yield ChatGenerationChunk(message=last)


def calling(name, text="", **args):
    return AIMessage(text, tool_calls=[{"name": name, "args": args, "id": f"call-{name}"}])


def completion(text, **message):
    """A reply in OpenAI's protocol."""
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 1,
        "model": "served",
        "choices": [
            {
                "index": 0,
                "finish_reason": "stop",
                "message": {"role": "assistant", "content": text, **message},
            }
        ],
        "usage": {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110},
    }
