"""What a refusal costs, and how a PDF's cost grows with its pages. Linux only.

python benchmarks/limits.py [LOCAL_VLM]

Each case runs in a process of its own, once its models are warm, and may take 1 GB more memory.
"""

import io
import json
import multiprocessing
import resource
import sys
import time
from functools import partial
from pathlib import Path

import psutil
import pypdf
from fastapi.testclient import TestClient
from PIL import Image, ImageDraw
from serving import CHAT, echo_upstream, question

from vald_agent import Vald, ValdError
from vald_agent.images.export import encode
from vald_agent.server.app import create_app
from vald_agent.testing import clean_picture

CAP = 1_000_000_000
LOCAL = sys.argv[1] if sys.argv[1:] else "local/HuggingFaceTB/SmolVLM-256M-Instruct"


def scanned_pdf(pages, password=None):
    writer, buffer = pypdf.PdfWriter(), io.BytesIO()
    for number in range(pages):
        page = Image.new("L", (1240, 1754), "white")  # A4 at 150 dpi.
        text = "\n".join(f"Item {line} of page {number}: {line * 7}.50" for line in range(30))
        ImageDraw.Draw(page).text((100, 100), text, font_size=36)
        writer.append(io.BytesIO(encode(page, "PDF", resolution=150)))
    if password:
        writer.encrypt(password)
    writer.write(buffer)
    return buffer.getvalue()


def asking(settings, pictures, prompt=None):
    vald = Vald(**settings)
    vald.ask(clean_picture())

    def run():
        try:
            return vald.ask(pictures, prompt).verdict
        except ValdError as error:
            return str(error)

    return run


def posting(settings, body):
    client = TestClient(create_app(Vald(**settings)), base_url="http://localhost")
    client.post(CHAT, json=question(encode(clean_picture(), "PNG"), "Hi")).raise_for_status()

    def run():
        reply = client.post(CHAT, content=body, headers={"Content-Type": "application/json"})
        return f"{reply.status_code} {reply.json()['error']['message']}"

    return run


def measure(name, prepare):
    run, process = prepare(), psutil.Process()
    before = process.memory_info()
    Path("/proc/self/clear_refs").write_text("5")  # The peak starts again from here.
    resource.setrlimit(resource.RLIMIT_DATA, (before.data + CAP,) * 2)
    started = time.perf_counter()
    outcome = run()
    seconds = time.perf_counter() - started
    grown = max(0, 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before.rss)
    print(f"| {name} | {seconds:.2f} | {grown / 1e6:.0f} | {outcome[:90]} |", flush=True)


def cases(url):
    hosted = {"vlm": "openai/echo", "vlm_api_base": f"{url}/v1", "seed": 0}
    blank = encode(Image.new("1", (20_000, 12_000)), "PNG")
    [turn] = question(blank, "Hi")["messages"]
    bodies = {
        "32 PNGs of 240 megapixels": {"messages": [turn | {"content": turn["content"] * 32}]},
        "50,000 messages": {"messages": [{"role": "user", "content": "Hi"}] * 50_000},
        "600 levels of nesting": {"messages": json.loads("[" * 600 + "]" * 600)},
    }
    for name, body in bodies.items():
        yield f"{name}, server", partial(posting, hosted, json.dumps(body))
    yield "32 PNGs of 240 megapixels, Vald.ask", partial(asking, hosted, [blank] * 32)
    local = {"vlm": LOCAL, "max_tokens": 1, "seed": 0}
    yield "10 MB of prompt, local model", partial(asking, local, clean_picture(), "a " * 5_000_000)
    yield "An encrypted PDF", partial(asking, hosted, scanned_pdf(1, "key"))
    for pages in (51, 2, 20):
        yield f"A PDF of {pages} pages", partial(asking, hosted, scanned_pdf(pages))


if __name__ == "__main__":
    # Imported once here, so that no child waits for them.
    import vald_agent.models.hosted
    import vald_agent.models.local_vlm  # noqa: F401

    print("| Input | Seconds | More memory, MB | Outcome |\n|---|---|---|---|", flush=True)
    with echo_upstream() as (url, _):
        for case in cases(url):
            child = multiprocessing.get_context("fork").Process(target=measure, args=case)
            child.start()
            child.join()
            if child.exitcode:
                print(f"| {case[0]} | | | Failed |", flush=True)
