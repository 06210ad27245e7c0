"""One question about pictures, in each protocol."""

import httpx2
import openai
from tenacity import Retrying, stop_after_delay, wait_fixed

from tests.support.fakes import b64, data_url, picture_block

CHAT = "/v1/chat/completions"
DIALECTS = ("chat", "responses", "messages", "gemini")
QUESTION = "Describe the picture."


def client_for(url, key="unused"):
    return openai.OpenAI(base_url=f"{url}/v1", api_key=key, max_retries=0)


def about(*images, text=QUESTION):
    content = [*map(picture_block, images), {"type": "text", "text": text}]
    return {"model": "any", "messages": [{"role": "user", "content": content}]}


def request_in(dialect, image, stream=False):
    """The path and the body."""
    text = {"text": QUESTION}
    if dialect == "gemini":
        parts = [{"inlineData": {"mimeType": "image/png", "data": b64(image)}}, text]
        action = "streamGenerateContent?alt=sse" if stream else "generateContent"
        return f"/v1beta/models/any:{action}", {"contents": [{"role": "user", "parts": parts}]}
    body = {"model": "any", "stream": stream}
    if dialect == "responses":
        picture = {"type": "input_image", "image_url": data_url(image)}
        turn = {"role": "user", "content": [picture, text | {"type": "input_text"}]}
        return "/v1/responses", body | {"input": [turn], "store": False}
    if dialect == "messages":
        source = {"type": "base64", "media_type": "image/png", "data": b64(image)}
        content = [{"type": "image", "source": source}, text | {"type": "text"}]
        turns = [{"role": "user", "content": content}]
        return "/v1/messages", body | {"messages": turns, "max_tokens": 50}
    return CHAT, body | about(image)


def ask(url, dialect, image, stream=False, headers=None, **fields):
    path, body = request_in(dialect, image, stream)
    return httpx2.post(url + path, json=body | fields, headers=headers, timeout=60)


def eventually(check):
    Retrying(stop=stop_after_delay(20), wait=wait_fixed(0.05), reraise=True)(check)
