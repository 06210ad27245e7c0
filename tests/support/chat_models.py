"""Loopback stand-ins for five providers. Each looks at a picture, calls a tool, then answers."""

import json
import re

from langchain_anthropic import ChatAnthropic
from langchain_aws import ChatBedrockConverse
from langchain_google_genai import ChatGoogleGenerativeAI
from langchain_ollama import ChatOllama
from langchain_openai import ChatOpenAI
from werkzeug import Response

from tests.support.fakes import completion

SIGNATURE = "c2lnbmVkLWJ5LXRoZS1wcm92aWRlcg=="
ARGUMENTS = {"name": "dog"}


def chat_completions(text):
    function = {"name": "Animal", "arguments": json.dumps(ARGUMENTS)}
    calls = [{"id": "call_1", "type": "function", "function": function}]
    return completion(text) if text else completion(None, tool_calls=calls)


def responses(text):
    said = [{"type": "output_text", "text": text, "annotations": []}]
    message = {"type": "message", "id": "msg_1", "role": "assistant", "content": said}
    thought = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": SIGNATURE}
    call = {"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": "Animal"}
    output = [message] if text else [thought, call | {"arguments": json.dumps(ARGUMENTS)}]
    return {"id": "resp_1", "object": "response", "status": "completed", "output": output}


def anthropic(text):
    thought = {"type": "thinking", "thinking": "Four legs.", "signature": SIGNATURE}
    call = {"type": "tool_use", "id": "toolu_1", "name": "Animal", "input": ARGUMENTS}
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": "claude",
        "content": [{"type": "text", "text": text}] if text else [thought, call],
        "stop_reason": "end_turn" if text else "tool_use",
        "usage": {"input_tokens": 9, "output_tokens": 3},
    }


def gemini(text):
    call = {"functionCall": {"id": "call_1", "name": "Animal", "args": ARGUMENTS}}
    part = {"text": text} if text else call | {"thoughtSignature": SIGNATURE}
    return {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}


def bedrock(text):
    thought = {"reasoningContent": {"reasoningText": {"text": "Legs.", "signature": SIGNATURE}}}
    call = {"toolUse": {"toolUseId": "call_1", "name": "Animal", "input": ARGUMENTS}}
    content = [{"text": text}] if text else [thought, call]
    return {
        "output": {"message": {"role": "assistant", "content": content}},
        "stopReason": "end_turn" if text else "tool_use",
        "usage": {"inputTokens": 9, "outputTokens": 3, "totalTokens": 12},
        "metrics": {"latencyMs": 1},
    }


def ollama(text):
    calls = [] if text else [{"function": {"name": "Animal", "arguments": ARGUMENTS}}]
    message = {"role": "assistant", "content": text or "", "tool_calls": calls}
    return {"model": "gemma3", "message": message, "done": True, "done_reason": "stop"}


KEY = {"api_key": "unused", "max_retries": 0}
AWS = {"region_name": "us-east-1", "aws_access_key_id": "a", "aws_secret_access_key": "b"}
PROVIDERS = {
    "OpenAI chat": (
        lambda url: ChatOpenAI(model="gpt-4o", base_url=url, use_responses_api=False, **KEY),
        chat_completions,
    ),
    "OpenAI responses": (
        lambda url: ChatOpenAI(model="gpt-4o", base_url=url, use_responses_api=True, **KEY),
        responses,
    ),
    "Anthropic": (
        lambda url: ChatAnthropic(model="claude-sonnet-4-5", base_url=url, **KEY),
        anthropic,
    ),
    "Google": (
        lambda url: ChatGoogleGenerativeAI(model="gemini-3-pro", base_url=url, **KEY),
        gemini,
    ),
    "Bedrock": (
        lambda url: ChatBedrockConverse(model="anthropic.claude-sonnet-4-5", base_url=url, **AWS),
        bedrock,
    ),
    "Ollama": (lambda url: ChatOllama(model="gemma3", base_url=url), ollama),
}


class Provider:
    """Calls the tool until `says` is set, or until the request holds the tool's result."""

    RESULT = "Noted in the register"

    def __init__(self, name, server):
        build, self._reply = PROVIDERS[name]
        self.bodies, self.says = [], None
        server.expect_request(re.compile(".*")).respond_with_handler(self._answer)
        self.model = build(server.url_for("").rstrip("/"))

    def _answer(self, request):
        self.bodies.append(json.loads(request.get_data()))
        text = self.says or ("It is a dog." if self.RESULT.encode() in request.get_data() else None)
        return Response(json.dumps(self._reply(text)), content_type="application/json")
