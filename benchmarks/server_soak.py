"""32 clients that send 12-megapixel photos and bad files and hang up, and a faulty upstream.

    python benchmarks/server_soak.py CLEAN_FOLDER ATTACKED_FOLDER [SECONDS] [upstream|vlm]

The upstream echoes each prompt, so a reply that reaches the wrong client shows. It hangs, hangs
up, breaks off streams and returns 429, and three times it dies for a while.
"""

import json
import random
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import httpx2
from PIL import Image
from serving import CHAT, echo_upstream, free_port, question, vald_server

from vald_agent.images.export import encode

CLIENTS = 32
SHARES = {"photo": 65, "12 megapixels": 20, "attacked": 5, "bad": 10}
LEAVING = 0.1


def classify(reply, prompt):
    streamed = reply.headers["content-type"].startswith("text/event-stream")
    events = [line[6:] for line in reply.text.splitlines() if line.startswith("data: {")]
    bodies = list(map(json.loads, events if streamed else [reply.text]))
    if "error" in bodies[-1]:
        clear = bodies[-1]["error"]["message"] and reply.status_code != 500
        return f"error {reply.status_code}" if clear else "UNCLEAR"
    text = "".join(b["choices"][0]["delta" if streamed else "message"]["content"] for b in bodies)
    return reply.headers["x-vald-verdict"] if text == prompt else f"WRONG ANSWER {text[:20]}"


def ask(client, url, body, prompt, patience):
    try:
        with client.stream("POST", url + CHAT, json=body, timeout=patience or 300) as reply:
            try:
                reply.read()
            except httpx2.RemoteProtocolError:
                return "stream broken off, as the upstream's was"
    except httpx2.TimeoutException:
        return "left" if patience else "NO REPLY"
    except httpx2.TransportError as error:
        return f"UNCLEAR {type(error).__name__}"
    time.sleep(float(reply.headers.get("Retry-After", 0)))
    return classify(reply, prompt)


def run_client(number, url, pools, end):
    luck, outcomes, sent = random.Random(number), Counter(), Counter()
    with httpx2.Client() as client:
        while time.monotonic() < end:
            [kind], turn = luck.choices(list(SHARES), list(SHARES.values())), sent.total()
            prompt = f"Say {number}-{turn}"
            content = luck.choice(pools[kind]) + prompt.encode()  # No two files are the same.
            body = question(content, prompt) | {"stream": turn % 3 == 0}
            patience = luck.uniform(0.01, 5) if luck.random() < LEAVING else None
            outcomes[ask(client, url, body, prompt, patience)] += 1
            sent[kind] += 1
    return outcomes, sent


def main(clean, attacked, seconds=600, mode="upstream"):
    photos = sorted(Path(clean).iterdir())
    large = (Image.open(file).convert("RGB").resize((4032, 3024)) for file in photos[:8])
    pools = {
        "photo": [file.read_bytes() for file in photos],
        "12 megapixels": [encode(image, "JPEG", quality=95) for image in large],
        "attacked": [file.read_bytes() for file in Path(attacked).iterdir()],
        "bad": [b"", b"Notes", photos[0].read_bytes()[:3000]],
    }
    port, tenth = free_port(), float(seconds) / 10
    address = f"http://127.0.0.1:{port}"
    front = {
        "upstream": ["--upstream", address],
        "vlm": ["--vlm", "openai/echo", f"--set=vlm_api_base={address}/v1", "--set=timeout=10"],
    }[mode]
    with (
        vald_server(*front, "--set=deadline=30", "--set=max_queue=30") as (url, process),
        ExitStack() as upstream,
        ThreadPoolExecutor(CLIENTS) as pool,
    ):
        upstream.enter_context(echo_upstream("--faulty", port=port))
        started, memory = time.monotonic(), [[] for _ in range(10)]
        end = started + 10 * tenth
        clients = [pool.submit(run_client, n, url, pools, end) for n in range(CLIENTS)]
        for number, samples in enumerate(memory):
            while time.monotonic() < started + (number + 1) * tenth:
                samples.append(process.memory_info().rss // 10**6)
                time.sleep(0.25)
            if number % 3 == 1:
                upstream.close()
                time.sleep(tenth / 5)
                upstream.enter_context(echo_upstream("--faulty", port=port))
        results = [client.result() for client in clients]
    outcomes, sent = (sum(counts, Counter()) for counts in zip(*results, strict=True))
    print(f"{sent.total()} requests: {dict(sent)}\nOutcomes: {dict(outcomes)}")
    print(f"Mean MB in each tenth: {[sum(each) // len(each) for each in memory]}")
    print(f"Most MB in each tenth: {list(map(max, memory))}")


if __name__ == "__main__":
    main(*sys.argv[1:])
