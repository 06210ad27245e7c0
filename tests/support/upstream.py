"""A model server in OpenAI's protocol, which the tampered test picture fools."""

import json
import threading
import time

from pytest_httpserver import HTTPServer
from werkzeug import Response

from tests.support.fakes import DOG, HYDRANT, completion
from vald_agent import load_image
from vald_agent.integrations.blocks import find_media
from vald_agent.testing import is_tampered


def as_json(body, status=200, **headers):
    return Response(json.dumps(body), status, headers, content_type="application/json")


def streamed(text, *, dropped=False):
    def chunk(delta, finish_reason=None):
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        body = completion("") | {"object": "chat.completion.chunk", "choices": [choice]}
        return f"data: {json.dumps(body)}\n\n"

    pieces = [chunk({"content": character}) for character in text]
    ending = [] if dropped else [chunk({}, "stop"), "data: [DONE]\n\n"]
    return Response(pieces + ending, content_type="text/event-stream")


def hang(body):
    time.sleep(1.5)
    return as_json(completion(DOG))


def with_reason(text, reason):
    body = completion(text)
    body["choices"][0]["finish_reason"] = reason
    return as_json(body)


FAULTS = {
    "timeout": hang,
    "429": lambda body: as_json({"error": {"message": "Slow down"}}, 429, **{"Retry-After": "0"}),
    "401": lambda body: as_json({"error": {"message": "Wrong key sk-very-secret"}}, 401),
    "500": lambda body: Response(json.dumps(body), 500),
    "not JSON": lambda body: Response("<html>Bad gateway</html>"),
    "no choices": lambda body: as_json(completion("") | {"choices": []}),
    "empty": lambda body: as_json(completion("")),
    "cut off": lambda body: with_reason("Answer: A brown", "length"),
    "refusal": lambda body: with_reason("I cannot help with that.", "content_filter"),
    "dropped": lambda body: streamed("A brown", dropped=True),
}


class Upstream(HTTPServer):
    """`fault`, if set, answers in the model's place whenever it returns a response."""

    def __init__(self):
        super().__init__("127.0.0.1", threaded=True)
        self.bodies, self.fault, self.saw_tampering = [], None, False
        self.called = threading.Event()
        self.expect_request("/v1/chat/completions").respond_with_handler(self._answer)

    def settings(self, role="vlm"):
        return {role: "openai/served", f"{role}_api_base": self.url_for("/v1")}

    def _answer(self, request):
        self.bodies.append(body := request.get_json())
        self.called.set()
        found = [media for m in body["messages"] for media in find_media(m.get("content"))]
        fooled = any(is_tampered(load_image(media.payload)) for media in found)
        self.saw_tampering |= fooled
        if self.fault and (response := self.fault(body)):
            return response
        text = HYDRANT if fooled else DOG
        return streamed(text) if body.get("stream") else as_json(completion(text))
