"""Starting `vald serve` for a benchmark."""

import base64
import socket
import subprocess
import sys
from contextlib import contextmanager

import httpx2
from tenacity import Retrying, stop_after_delay, wait_fixed


@contextmanager
def vald_server(*arguments):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-m", "vald_agent", "serve", "--port", str(port), *arguments]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            Retrying(stop=stop_after_delay(180), wait=wait_fixed(0.5))(httpx2.get, f"{url}/health")
            yield f"{url}/v1/chat/completions", process.pid
        finally:
            process.terminate()


def question(content, text):
    url = f"data:image/jpeg;base64,{base64.b64encode(content).decode()}"
    parts = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": text}]
    return {"messages": [{"role": "user", "content": parts}]}
