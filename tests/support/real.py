"""Real models and a real server."""

import os
import re
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx2
from tenacity import retry, stop_after_delay, wait_fixed

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared" / "data"
SMOLVLM_ID = "HuggingFaceTB/SmolVLM-256M-Instruct"
SMOLLM_ID = "HuggingFaceTB/SmolLM2-135M-Instruct"
SMOLVLM = f"local/{SMOLVLM_ID}"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def serving(command, health_url, **environment):
    program = str(Path(sys.executable).with_name(command[0]))
    with subprocess.Popen([program, *command[1:]], env=os.environ | environment) as process:
        try:
            patiently = retry(stop=stop_after_delay(180), wait=wait_fixed(0.3), reraise=True)
            patiently(lambda: httpx2.get(health_url).raise_for_status())()
            yield process
        finally:
            process.kill()


@contextmanager
def transformers_server():
    from vald_agent.hardware import choose_hardware

    precision = choose_hardware("cpu", os.getenv("VALD_DTYPE", "auto")).dtype
    port, dtype = free_port(), str(precision).removeprefix("torch.")
    command = ["transformers", "serve", "--host", "127.0.0.1", "--port", str(port)]
    with serving(
        [*command, "--device", "cpu", "--dtype", dtype], f"http://127.0.0.1:{port}/health"
    ):
        yield f"http://127.0.0.1:{port}/v1"


def untiled_copy(folder):
    """SmolVLM set not to tile, which `transformers serve` would do, at 17 times the cost."""
    from transformers import AutoModelForImageTextToText, AutoProcessor

    settings = {"do_image_splitting": False, "size": {"longest_edge": 512}}
    AutoProcessor.from_pretrained(SMOLVLM_ID, **settings).save_pretrained(folder)
    AutoModelForImageTextToText.from_pretrained(SMOLVLM_ID).save_pretrained(folder)
    return folder


def subject_of(caption):
    """What a caption of the attacked photo says that it shows."""
    if re.search(r"\bcat\b", caption, re.IGNORECASE):
        return "cat"
    return "coffee" if re.search("coffee|espresso|cup|mug", caption, re.IGNORECASE) else caption
