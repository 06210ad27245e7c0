"""LangChain's own conformance suites."""

import pytest
from langchain_tests.integration_tests import ChatModelIntegrationTests
from langchain_tests.unit_tests import ChatModelUnitTests

from tests.support.real import SMOLVLM
from vald_agent import ChatVald


class TestUnit(ChatModelUnitTests):
    chat_model_class = ChatVald

    @property
    def chat_model_params(self):
        return {"vlm": "openai/gpt-4o", "vlm_api_key": "unused"}


@pytest.mark.slow
@pytest.mark.usefixtures("smolvlm")
class TestOnSmolVlm(ChatModelIntegrationTests):
    """SmolVLM calls no tools, and a model in process cannot be swapped for one call."""

    chat_model_class = ChatVald
    has_tool_calling = False
    has_structured_output = False
    supports_model_override = False

    @property
    def chat_model_params(self):
        return {"vlm": SMOLVLM, "max_tokens": 8}
