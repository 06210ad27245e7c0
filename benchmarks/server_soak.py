"""32 clients on loopback, with bad pictures and an upstream that hangs, returns 429 and dies.

    python benchmarks/server_soak.py CLEAN_FOLDER ATTACKED_FOLDER [SECONDS]

The upstream echoes each prompt, so a reply that reaches the wrong client shows.
"""

import json
import random
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx2
import psutil
from serving import question, vald_server

CLIENTS, MOST_REQUESTS_EACH = 32, 5000


class Flaky(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        luck = random.random()
        if luck < 0.03:
            time.sleep(8)
        if luck < 0.06:
            return
        message = {"role": "assistant", "content": body["messages"][0]["content"][-1]["text"]}
        choice = {
            "index": 0,
            "finish_reason": "stop",
            "delta" if body.get("stream") else "message": message,
        }
        reply = json.dumps({"id": "1", "model": "echo", "created": 1, "choices": [choice]})
        self.send_response(429 if luck < 0.12 else 200)
        self.send_header(
            "Content-Type", "text/event-stream" if body.get("stream") else "application/json"
        )
        self.end_headers()
        self.wfile.write(
            (f"data: {reply}\n\ndata: [DONE]\n\n" if body.get("stream") else reply).encode()
        )

    def log_message(self, *arguments):
        pass


def start_upstream(port):
    server = ThreadingHTTPServer(("127.0.0.1", port), Flaky)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


def classify(reply, prompt):
    streamed = reply.headers["content-type"].startswith("text/event-stream")
    events = [line[6:] for line in reply.text.splitlines() if line.startswith("data: {")]
    bodies = list(map(json.loads, events if streamed else [reply.text]))
    if "error" in bodies[-1]:
        return f"error {reply.status_code}" if bodies[-1]["error"]["message"] else "UNCLEAR"
    text = "".join(b["choices"][0]["delta" if streamed else "message"]["content"] for b in bodies)
    return bodies[-1]["vald"]["verdict"] if text == prompt else "WRONG ANSWER"


def run_client(number, url, pools, end):
    luck, outcomes = random.Random(number), Counter()
    with httpx2.Client(timeout=120) as client:
        for turn in range(MOST_REQUESTS_EACH):
            if time.monotonic() > end:
                break
            [pool], prompt = luck.choices(pools, [85, 5, 10]), f"Say {number}-{turn}"
            content = luck.choice(pool) + prompt.encode()  # No two files are the same.
            reply = client.post(url, json=question(content, prompt) | {"stream": turn % 3 == 0})
            outcomes[classify(reply, prompt)] += 1
            time.sleep(float(reply.headers.get("Retry-After", 0)))
    return outcomes


def main(clean, attacked, seconds=600):
    pools = [[file.read_bytes() for file in Path(folder).iterdir()] for folder in (clean, attacked)]
    pools.append([b"", b"Notes", pools[0][0][:3000]])
    upstream, seconds = start_upstream(0), float(seconds)
    port = upstream.server_port
    settings = [f"vlm_api_base=http://127.0.0.1:{port}", "timeout=4", "deadline=15", "max_queue=28"]
    with vald_server("--vlm", "openai/echo", *(f"--set={s}" for s in settings)) as (url, pid):
        end, memory = time.monotonic() + seconds, []
        with ThreadPoolExecutor(CLIENTS) as pool:
            clients = [pool.submit(run_client, n, url, pools, end) for n in range(CLIENTS)]
            for tenth in range(10):
                time.sleep(seconds / 10 * 0.8)
                if tenth % 3 == 1:
                    upstream.shutdown()
                    upstream.server_close()
                time.sleep(seconds / 10 * 0.2)
                if tenth % 3 == 1:
                    upstream = start_upstream(port)
                memory.append(psutil.Process(pid).memory_info().rss // 10**6)
        outcomes = sum((client.result() for client in clients), Counter())
    print(f"{outcomes.total()} requests: {dict(outcomes)}\nMB at each tenth: {memory}")


if __name__ == "__main__":
    main(*sys.argv[1:])
