"""A picture and tool loop in each real client, with only the base URL changed.

It runs in the clients' own environment. Each line of input names a loop and its arguments,
and each line of output says what the tool was told and what the model answered.
"""

import asyncio
import base64
import json
import sys
import traceback

import agents
import anthropic
import openai
import pydantic_ai
from google import genai
from pydantic_ai.models.openai import OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider

QUESTION, KEY = "Note what you see.", "the-clients-key"
SCHEMA = {"type": "object", "properties": {"seen": {"type": "string"}}, "required": ["seen"]}
noted = []


def note(seen: str) -> str:
    """Notes what was seen."""
    noted.append(seen)
    return "Noted, thank you."


def openai_chat(url, png, stream):
    chat = openai.OpenAI(base_url=f"{url}/v1", api_key=KEY, max_retries=0).chat.completions
    picture = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{png}"}}
    messages = [{"role": "user", "content": [picture, {"type": "text", "text": QUESTION}]}]
    tools = [{"type": "function", "function": {"name": "note", "parameters": SCHEMA}}]
    while True:
        request = {"model": "theirs", "messages": messages, "tools": tools}
        if stream:
            with chat.stream(**request) as events:
                events.until_done()
                message = events.current_completion_snapshot.choices[0].message
        else:
            message = chat.create(**request).choices[0].message
        if not message.tool_calls:
            return message.content
        [call] = message.tool_calls
        result = note(**json.loads(call.function.arguments))
        messages += [message, {"role": "tool", "tool_call_id": call.id, "content": result}]


def responses_input(png):
    picture = {"type": "input_image", "image_url": f"data:image/png;base64,{png}", "detail": "auto"}
    return [{"role": "user", "content": [picture, {"type": "input_text", "text": QUESTION}]}]


def openai_responses(url, png, stream):
    responses = openai.OpenAI(base_url=f"{url}/v1", api_key=KEY, max_retries=0).responses
    items, tools = (
        responses_input(png),
        [{"type": "function", "name": "note", "parameters": SCHEMA}],
    )
    while True:
        request = {"model": "theirs", "input": items, "tools": tools}
        if stream:
            with responses.stream(**request) as events:
                response = events.get_final_response()
        else:
            response = responses.create(**request)
        calls = [item for item in response.output if item.type == "function_call"]
        if not calls:
            parts = [part for item in response.output for part in item.content]
            return response.output_text or parts[0].refusal
        output = note(**json.loads(calls[0].arguments))
        result = {"type": "function_call_output", "call_id": calls[0].call_id, "output": output}
        items += [*response.output, result]


async def openai_agents(url, png, stream):
    client = openai.AsyncOpenAI(base_url=f"{url}/v1", api_key=KEY, max_retries=0)
    agents.set_default_openai_client(client, use_for_tracing=False)
    agent = agents.Agent("Looker", model="theirs", tools=[agents.function_tool(note)])
    if not stream:
        return (await agents.Runner.run(agent, responses_input(png))).final_output
    run = agents.Runner.run_streamed(agent, responses_input(png))
    async for _ in run.stream_events():
        pass
    return run.final_output


async def pydantic_agent(url, png, stream):
    provider = OpenAIProvider(base_url=f"{url}/v1", api_key=KEY)
    agent = pydantic_ai.Agent(OpenAIResponsesModel("theirs", provider=provider), tools=[note])
    prompt = [pydantic_ai.BinaryContent(base64.b64decode(png), media_type="image/png"), QUESTION]
    if not stream:
        return (await agent.run(prompt)).output
    async with agent.run_stream(prompt) as run:
        return await run.get_output()


def anthropic_messages(url, png, stream):
    client = anthropic.Anthropic(base_url=url, api_key=KEY, max_retries=0).messages
    picture = {
        "type": "image",
        "source": {"type": "base64", "media_type": "image/png", "data": png},
    }
    messages = [{"role": "user", "content": [picture, {"type": "text", "text": QUESTION}]}]
    tools = [{"name": "note", "input_schema": SCHEMA}]
    while True:
        request = {"model": "theirs", "max_tokens": 99, "messages": messages, "tools": tools}
        if stream:
            with client.stream(**request) as events:
                reply = events.get_final_message()
        else:
            reply = client.create(**request)
        call = reply.content[-1]
        if reply.stop_reason != "tool_use":
            return call.text
        result = {"type": "tool_result", "tool_use_id": call.id, "content": note(**call.input)}
        messages.append({"role": "assistant", "content": reply.content})
        messages.append({"role": "user", "content": [result]})


def google_genai(url, png, stream):
    client = genai.Client(api_key=KEY, vertexai=False, http_options={"base_url": url})
    picture = genai.types.Part.from_bytes(data=base64.b64decode(png), mime_type="image/png")
    request = {"model": "theirs", "contents": [picture, QUESTION], "config": {"tools": [note]}}
    if stream:
        return "".join(c.text or "" for c in client.models.generate_content_stream(**request))
    return client.models.generate_content(**request).text


if __name__ == "__main__":
    agents.set_tracing_disabled(True)
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        noted.clear()
        try:
            answer = globals()[name](*arguments)
            answer = asyncio.run(answer) if asyncio.iscoroutine(answer) else answer
        except Exception:
            answer = traceback.format_exc()
        print(json.dumps({"noted": noted, "answer": answer}), flush=True)
