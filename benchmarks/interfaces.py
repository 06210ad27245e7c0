"""Milliseconds that each interface adds to `Vald.ask`.

    python benchmarks/interfaces.py

The model and detector answer at once, so that their noise does not drown the difference.
Every call gets a picture that it has not seen.
"""

import base64
import socket
import threading
import time
from statistics import median

import httpx2
import uvicorn
from langchain.agents import create_agent
from langchain_core.language_models import FakeListChatModel

from vald_agent import ChatVald, Vald, ValdMiddleware
from vald_agent.evaluation.samples import sample
from vald_agent.images.export import encode
from vald_agent.server.app import create_app
from vald_agent.testing import FakeDetector, FakeModel

SIZES = {"thumbnail": (160, 120), "photo": (640, 480), "12 megapixels": (4032, 3024)}


class Forgetful(FakeModel):
    def generate(self, *arguments, **options):
        self.conversations.clear()
        return super().generate(*arguments, **options)


def parts():
    return {"vlm": Forgetful(lambda conversation: "A cat."), "detector": FakeDetector()}


def start_server():
    server = uvicorn.Server(uvicorn.Config(create_app(Vald(**parts())), log_level="error"))
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    threading.Thread(target=server.run, args=[[listener]], daemon=True).start()
    return httpx2.Client(base_url=f"http://127.0.0.1:{listener.getsockname()[1]}")


def main():
    vald, chat, client = Vald(**parts()), ChatVald(**parts()), start_server()
    model = FakeListChatModel(responses=["A cat."])
    plain = create_agent(model)
    guarded = create_agent(model, middleware=[ValdMiddleware(detector=FakeDetector())])
    calls = {
        "ask": lambda content, messages: vald.ask(content),
        "chat model": lambda content, messages: chat.invoke(messages),
        "agent": lambda content, messages: plain.invoke({"messages": messages}),
        "middleware": lambda content, messages: guarded.invoke({"messages": messages}),
        "server": lambda content, messages: client.post(
            "/v1/chat/completions", json={"messages": messages}
        ).raise_for_status(),
    }
    for label, size in SIZES.items():
        photo, times = sample("cat").resize(size), {name: [] for name in calls}
        for number in range(20 if size[0] > 1000 else 100):
            content = encode(photo, "JPEG", quality=90, comment=str(number))
            url = f"data:image/jpeg;base64,{base64.b64encode(content).decode()}"
            messages = [
                {"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}
            ]
            for name, call in calls.items():
                started = time.perf_counter()
                call(content, messages)
                times[name].append(1000 * (time.perf_counter() - started))
        typical = {name: median(each) for name, each in times.items()}
        typical["middleware"] -= typical.pop("agent")
        ask = typical.pop("ask")
        added = ", ".join(f"{name} {ms - ask:+.1f}" for name, ms in typical.items())
        print(f"{label} ({len(content) // 1000} kB, n = {number + 1}): ask {ask:.1f} ms; {added}")


if __name__ == "__main__":
    main()
