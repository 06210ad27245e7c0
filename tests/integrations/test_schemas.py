"""A tool's schema reaches the vote."""

import json
from itertools import cycle
from typing import Literal

import pytest
from langchain.agents import create_agent
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from werkzeug import Response

from tests.support.fakes import asking, completion
from vald_agent import ChatVald, ValdMiddleware
from vald_agent.testing import fake_parts, tampered_picture


@pytest.mark.parametrize("adapter", ["middleware", "chat model"])
@pytest.mark.parametrize(("kind", "views"), [(str, 2), (Literal["car hire", "car hire abroad"], 3)])
def test_near_values_split_the_vote_only_if_declared_an_enum(httpserver, adapter, kind, views):
    kinds = cycle(["car hire", "car hire abroad"])

    @tool(return_direct=True)
    def book(kind: kind) -> str:
        """Book an expense."""
        return kind

    def answer(request):
        function = {"name": "book", "arguments": json.dumps({"kind": next(kinds)})}
        said = completion(None, tool_calls=[{"id": "1", "type": "function", "function": function}])
        return Response(json.dumps(said), content_type="application/json")

    httpserver.expect_request("/v1/chat/completions").respond_with_handler(answer)
    model = ChatOpenAI(
        model="any", base_url=httpserver.url_for("/v1"), api_key="unused", use_responses_api=False
    )
    parts = {name: part for name, part in fake_parts().items() if name != "vlm"}
    if adapter == "middleware":
        agent = create_agent(model, [book], middleware=[ValdMiddleware(**parts)])
    else:
        agent = create_agent(ChatVald(vlm=model, **parts), [book])
    agent.invoke({"messages": [asking(tampered_picture(), text="Book this.")]})
    assert len(httpserver.log) == views
