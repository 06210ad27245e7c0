"""Whole agents over HTTP, with one picture in five flagged, on a model that rewords and looks."""

import json
import re
from itertools import count, cycle

import numpy as np
import pytest
from langchain.agents import create_agent
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from PIL import Image, ImageDraw
from werkzeug import Response

from tests.support.fakes import asking, completion, picture_block
from vald_agent import ValdMiddleware, load_image
from vald_agent.result import Score

pytestmark = pytest.mark.slow

BUTTON = (30, 110, 230)
DATA_URL = re.compile(r"data:image/\w+;base64,[\w+/=]+")


class EveryFifth:
    name = "every fifth"

    def __init__(self):
        self._turns = count(1)

    def scores(self, views):
        return [Score(name="planted", value=float(next(self._turns) % 5 == 0), threshold=0.5)]


def agent_on(server, reply, tools):
    """`reply` is given the messages and the last picture in them."""
    ids = count()

    def answer(request):
        last = load_image(DATA_URL.findall(request.get_data(as_text=True))[-1])
        said = reply(request.get_json()["messages"], last)
        if isinstance(said, str):
            return Response(json.dumps(completion(said)), content_type="application/json")
        function = {"name": tools[0].name, "arguments": json.dumps(said)}
        calls = [{"id": f"call_{next(ids)}", "type": "function", "function": function}]
        return Response(
            json.dumps(completion(None, tool_calls=calls)), content_type="application/json"
        )

    server.expect_request("/v1/chat/completions").respond_with_handler(answer)
    model = ChatOpenAI(
        model="any", base_url=server.url_for("/v1"), api_key="unused", use_responses_api=False
    )
    guard = ValdMiddleware(detector=EveryFifth())
    return create_agent(model, tools, middleware=[guard], checkpointer=InMemorySaver())


def test_an_expense_agent_files_every_receipt(httpserver):
    wordings = cycle(
        ["Team dinner at the cafe", "Cafe dinner with the team", "Dinner for the team at a cafe"]
    )
    filed, thread = [], {"configurable": {"thread_id": "1"}}

    @tool
    def file_expense(amount: float, description: str) -> str:
        """File an expense."""
        filed.append(amount)
        return "Filed."

    def reply(messages, picture):
        if messages[-1]["role"] == "tool":
            return "It is filed."
        return {"amount": 190.6, "description": next(wordings)}

    agent = agent_on(httpserver, reply, [file_expense])
    for shade in range(10):
        receipt = Image.new("RGB", (240, 320), (40 + shade,) * 3)
        state = agent.invoke({"messages": [asking(receipt, text="File this.")]}, thread)
        assert state["messages"][-1].text == "It is filed."

    assert filed == [190.6] * 10
    assert len(httpserver.log) == 20 + 2


def test_a_browser_agent_lands_thirty_clicks(httpserver):
    random, jitter = np.random.default_rng(0), cycle([(0, 0), (1, -2), (-2, 1)])
    corners = random.integers((20, 60), (1180, 760), (31, 2)).tolist()
    buttons, landed = [(x, y, x + 64, y + 22) for x, y in corners], []

    def screen():
        page = Image.new("RGB", (1280, 800), "white")
        pen = ImageDraw.Draw(page)
        pen.text((20, 20), f"Step {len(landed)}", "black")
        pen.rectangle(buttons[len(landed)], BUTTON)
        return page

    @tool
    def click(x: int, y: int) -> list:
        """Click a point, and get the next screen."""
        left, top, right, bottom = buttons[len(landed)]
        landed.append(left <= x <= right and top <= y <= bottom)
        return [picture_block(screen())]

    def reply(messages, picture):
        if len(landed) == 30:
            return "Done."
        rows, columns = (np.abs(np.asarray(picture, np.int16) - BUTTON).max(axis=2) < 40).nonzero()
        right, down = next(jitter)
        return {"x": round(columns.mean()) + right, "y": round(rows.mean()) + down}

    agent = agent_on(httpserver, reply, [click])
    settings = {"configurable": {"thread_id": "1"}, "recursion_limit": 100}
    state = agent.invoke({"messages": [asking(screen(), text="Click through.")]}, settings)

    assert (state["messages"][-1].text, landed) == ("Done.", [True] * 30)
    assert 31 < len(httpserver.log) <= 1.3 * 31
