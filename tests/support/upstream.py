"""A provider in four protocols, whose model the tampered test picture fools."""

import json
import re
import threading
import time

from pytest_httpserver import HTTPServer
from werkzeug import Response

from tests.support import providers
from tests.support.fakes import DOG, HYDRANT, completion
from tests.support.providers import Said
from vald_agent import ImageError, load_image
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


SPEAKS = {
    "/chat/completions": providers.chat,
    "/responses": providers.responses,
    "/messages": providers.messages,
    "enerateContent": providers.gemini,
}
NOTED = "Noted, thank you."


def pictures_in_bytes(content):
    """Every PNG or JPEG in base64, found without the product's own finder."""
    return [
        load_image(text.decode())
        for text in re.findall(rb"(?:iVBORw|[/_]9j[/_])[\w+/=-]+", content)
    ]


class Upstream(HTTPServer):
    """`fault`, if set, answers in the model's place whenever it returns a response.

    Offered the tool `note`, the model calls it with what it saw, and then answers.
    """

    def __init__(self):
        super().__init__("127.0.0.1", threaded=True)
        self.bodies, self.requests, self.fault, self.saw_tampering = [], [], None, False
        self.says, self.called = None, threading.Event()
        self.expect_request(re.compile("")).respond_with_handler(self._answer)

    def thread_target(self):
        self.server.serve_forever(poll_interval=0.02)  # Stopping waits for the next poll.

    @property
    def address(self):
        return f"http://127.0.0.1:{self.port}"

    def settings(self, role="vlm"):
        return {role: "openai/served", f"{role}_api_base": self.url_for("/v1")}

    def _answer(self, request):
        content = request.get_data()
        self.requests.append(request)
        self.bodies.append(body := request.get_json(force=True, silent=True))
        reply_id = f"reply_{len(self.requests)}"
        self.called.set()
        self.saw_tampering |= (fooled := _holds_tampering(content))
        if self.fault and (response := self.fault(body)):
            return response
        speak = next((SPEAKS[end] for end in SPEAKS if request.path.endswith(end)), None)
        if not (speak and isinstance(body, dict)):
            return as_json({"id": reply_id})
        said = Said(HYDRANT if fooled else DOG)
        if b'"note"' in content and NOTED.encode() not in content:
            said = Said(tool="note", arguments=json.dumps({"seen": said.text}))
        stream = body.get("stream") or "stream" in request.path
        return speak(self.says() if self.says else said, stream, reply_id)


def _holds_tampering(content):
    try:
        return any(map(is_tampered, pictures_in_bytes(content)))
    except ImageError:
        return False
