"""Replies in each provider's own form, whole and streamed, for loopback stand-ins."""

import json
from dataclasses import dataclass

from werkzeug import Response

SIGNATURE = "c2lnbmVkLWJ5LXRoZS1wcm92aWRlcg=="
THOUGHT = "Let me look."


@dataclass
class Said:
    """What a model says: text, or a call of `tool`. `ending` is stop, length or refusal."""

    text: str = ""
    tool: str | None = None
    arguments: str = "{}"
    ending: str = "stop"
    thinking: bool = False


def event_stream(events, *, named=False, done=False):
    lines = [
        (f"event: {event['type']}\n" if named else "") + f"data: {json.dumps(event)}\n\n"
        for event in events
    ]
    return Response(lines + ["data: [DONE]\n\n"] * done, content_type="text/event-stream")


def json_reply(body):
    return Response(json.dumps(body), content_type="application/json")


def halves(text):
    return [text[: len(text) // 2], text[len(text) // 2 :]]


def chat(said, stream, reply_id="chatcmpl-1"):
    head = {"id": reply_id, "created": 1, "model": "served"}
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
    finish = "length" if said.ending == "length" else "tool_calls" if said.tool else "stop"
    field = "refusal" if said.ending == "refusal" else "content"
    thought = {"reasoning_content": THOUGHT} if said.thinking else {}
    call = {"id": "call_1", "type": "function"}
    if said.thinking:
        call["extra_content"] = {"google": {"thought_signature": SIGNATURE}}
    if not stream:
        message = {"role": "assistant", "content": None, field: said.text or None} | thought
        if said.tool:
            function = {"name": said.tool, "arguments": said.arguments}
            message["tool_calls"] = [call | {"function": function}]
        choice = {"index": 0, "message": message, "finish_reason": finish}
        return json_reply(head | {"object": "chat.completion", "choices": [choice], "usage": usage})
    deltas = [{"role": "assistant"} | thought] + [{field: t} for t in halves(said.text) if t]
    if said.tool:
        pieces = [call | {"function": {"name": said.tool, "arguments": ""}}]
        pieces += [{"function": {"arguments": half}} for half in halves(said.arguments)]
        deltas += [{"tool_calls": [{"index": 0} | piece]} for piece in pieces]
    choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
    choices.append({"index": 0, "delta": {}, "finish_reason": finish})
    head["object"] = "chat.completion.chunk"
    chunks = [head | {"choices": [choice]} for choice in choices]
    return event_stream([*chunks, head | {"choices": [], "usage": usage}], done=True)


def messages(said, stream, reply_id="msg_1"):
    stop = {"length": "max_tokens", "refusal": "refusal"}.get(said.ending)
    stop = stop or ("tool_use" if said.tool else "end_turn")
    head = {"id": reply_id, "type": "message", "role": "assistant", "model": "served"}
    usage = {"input_tokens": 100, "output_tokens": 10}
    blocks = []  # Each whole, as it opens, and its deltas.
    if said.thinking:
        deltas = [
            {"type": "thinking_delta", "thinking": THOUGHT},
            {"type": "signature_delta", "signature": SIGNATURE},
        ]
        whole = {"type": "thinking", "thinking": THOUGHT, "signature": SIGNATURE}
        blocks.append((whole, whole | {"thinking": "", "signature": ""}, deltas))
    if said.text:
        deltas = [{"type": "text_delta", "text": half} for half in halves(said.text)]
        blocks.append(({"type": "text", "text": said.text}, {"type": "text", "text": ""}, deltas))
    if said.tool:
        deltas = [{"type": "input_json_delta", "partial_json": h} for h in halves(said.arguments)]
        opening = {"type": "tool_use", "id": "toolu_1", "name": said.tool, "input": {}}
        given = {} if said.ending == "length" else json.loads(said.arguments)
        blocks.append((opening | {"input": given}, opening, deltas))
    if not stream:
        content = [whole for whole, _, _ in blocks]
        return json_reply(head | {"content": content, "stop_reason": stop, "usage": usage})
    events = [{"type": "message_start", "message": head | {"content": [], "usage": usage}}]
    for index, (_, opening, deltas) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": opening})
        events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
        events.append({"type": "content_block_stop", "index": index})
    events.append({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage})
    return event_stream([*events, {"type": "message_stop"}], named=True)


def responses(said, stream, reply_id="resp_1"):
    refused, status = said.ending == "refusal", "completed"
    field, kind = ("refusal", "refusal") if refused else ("text", "output_text")
    part = {"type": kind, field: said.text, "annotations": []}
    item = {"id": "msg_1", "type": "message", "role": "assistant", "content": [part]}
    if said.tool:
        item = {"id": "fc_1", "type": "function_call", "call_id": "call_1", "name": said.tool}
        item["arguments"] = said.arguments
    item["status"] = status
    usage = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
    usage["input_tokens_details"] = {"cached_tokens": 0, "cache_write_tokens": 0}
    usage["output_tokens_details"] = {"reasoning_tokens": 0}
    whole = {"id": reply_id, "object": "response", "created_at": 1, "model": "served"}
    whole |= {"tools": [], "tool_choice": "auto", "parallel_tool_calls": True}
    if said.ending == "length":
        status, whole["incomplete_details"] = "incomplete", {"reason": "max_output_tokens"}
    whole |= {"status": status, "output": [item], "usage": usage}
    if not stream:
        return json_reply(whole)
    at = {"output_index": 0, "item_id": item["id"]}
    if said.tool:
        opening = item | {"arguments": ""}
        middle = [("function_call_arguments.delta", {"delta": h}) for h in halves(said.arguments)]
    else:
        opening, at = item | {"content": []}, at | {"content_index": 0, "logprobs": []}
        middle = [("content_part.added", {"part": part | {field: ""}})]
        middle += [(f"{kind}.delta", {"delta": half}) for half in halves(said.text)]
    events = [
        ("created", {"response": whole | {"status": "in_progress", "output": [], "usage": None}}),
        ("output_item.added", {"output_index": 0, "item": opening}),
        *((name, at | fields) for name, fields in middle),
        ("output_item.done", {"output_index": 0, "item": item}),
        (status, {"response": whole}),
    ]
    numbered = [
        {"type": f"response.{name}", "sequence_number": number} | fields
        for number, (name, fields) in enumerate(events)
    ]
    return event_stream(numbered, named=True)


def gemini(said, stream, reply_id="1"):
    parts = [{"text": THOUGHT, "thought": True}] * said.thinking
    parts += [{"text": half} for half in halves(said.text) if half]
    if said.tool:
        call = {"name": said.tool, "args": json.loads(said.arguments)}
        parts.append({"functionCall": call, "thoughtSignature": SIGNATURE})
    finish = {"stop": "STOP", "length": "MAX_TOKENS", "refusal": "SAFETY"}[said.ending]

    def piece(parts, **ending):
        usage = {"promptTokenCount": 100, "candidatesTokenCount": 10, "totalTokenCount": 110}
        candidate = {"content": {"role": "model", "parts": parts}, "index": 0} | ending
        return {"candidates": [candidate], "usageMetadata": usage, "responseId": reply_id}

    if not stream:
        return json_reply(piece(parts, finishReason=finish))
    return event_stream([*(piece([p]) for p in parts[:-1]), piece(parts[-1:], finishReason=finish)])
