"""A model server that answers each chat completion at once with its own last words.

With `--faulty`, it also hangs, hangs up, breaks off its streams and returns 429.
"""

import argparse
import asyncio
import json
import random
import time

from aiohttp import web


async def complete(request):
    body, luck = await request.json(), random.random() if settings.faulty else 1
    content = body["messages"][-1]["content"]
    text = content if isinstance(content, str) else content[-1]["text"]
    head = {"id": "1", "model": "echo", "created": 1}
    if luck < 0.02:
        await asyncio.sleep(60)
    if luck < 0.05 and request.transport:
        request.transport.abort()
    if luck < 0.1:
        return web.json_response({"error": {"message": "Slow down."}}, status=429)
    if not body.get("stream"):
        message = {"role": "assistant", "content": text}
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        return web.json_response(head | {"choices": [choice]})
    reply = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await reply.prepare(request)
    for piece in [*text, None]:
        ending = {"delta": {"content": piece or ""}, "finish_reason": None if piece else "stop"}
        chunk = head | {"choices": [{"index": 0} | ending], "sent": time.monotonic()}
        await reply.write(f"data: {json.dumps(chunk)}\n\n".encode())
        await asyncio.sleep(0.005)
        if luck < 0.13:
            request.transport.abort()
            return reply
    await reply.write(b"data: [DONE]\n\n")
    return reply


parser = argparse.ArgumentParser()
parser.add_argument("--port", type=int)
parser.add_argument("--faulty", action="store_true")
settings = parser.parse_args()
app = web.Application(client_max_size=10**9)
app.router.add_post("/v1/chat/completions", complete)
web.run_app(app, host="127.0.0.1", port=settings.port, access_log=None, handler_cancellation=True)
