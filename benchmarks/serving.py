"""Starting `vald serve`, and an upstream for it, for a benchmark."""

import base64
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx2
import psutil
from tenacity import Retrying, stop_after_delay, wait_fixed

CHAT = "/v1/chat/completions"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def running(*arguments, port=None):
    """Gives the address and the process of a Python program that takes `--port`."""
    port = port or free_port()
    url, command = f"http://127.0.0.1:{port}", [sys.executable, *arguments, "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            Retrying(stop=stop_after_delay(180), wait=wait_fixed(0.2))(httpx2.get, f"{url}/health")
            yield url, psutil.Process(process.pid)
        finally:
            process.kill()


def vald_server(*arguments):
    return running("-m", "vald_agent", "serve", *arguments)


def echo_upstream(*arguments, port=None):
    return running(str(Path(__file__).with_name("echo_upstream.py")), *arguments, port=port)


def cpu_seconds(process):
    return sum(process.cpu_times()[:2])


def question(content, text):
    kind = "png" if content.startswith(b"\x89PNG") else "jpeg"
    url = f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
    parts = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": text}]
    return {"model": "echo", "messages": [{"role": "user", "content": parts}]}
