"""Milliseconds that the gateway adds to a text-only request, and to each chunk of a stream.

    python benchmarks/gateway_latency.py [REQUESTS]

Direct and forwarded requests alternate, against an upstream that answers at once.
"""

import json
import sys
import time
from statistics import median, quantiles

import httpx2
from serving import CHAT, cpu_seconds, echo_upstream, vald_server

SCHEMA = {
    "type": "object",
    "properties": {name: {"type": "string", "description": "What it is."} for name in "abcde"},
}
TOOLS = [
    {"type": "function", "function": {"name": f"t{n}", "parameters": SCHEMA}} for n in range(20)
]
TURNS = [{"role": role, "content": "Some words. " * 100} for role in ("user", "assistant")] * 20
HELLO = [{"role": "user", "content": "Hello"}]
REQUESTS = {
    "One line": {"messages": HELLO},
    "40 turns and 20 tools": {"messages": TURNS + HELLO, "tools": TOOLS},
}


def milliseconds(client, url, content):
    started = time.perf_counter()
    client.post(url + CHAT, content=content).raise_for_status()
    return 1000 * (time.perf_counter() - started)


def chunk_delays(client, url):
    body = {"messages": [{"role": "user", "content": "x" * 400}], "stream": True}
    with client.stream("POST", url + CHAT, json=body) as reply:
        lines = (line[6:] for line in reply.iter_lines() if line.startswith("data: {"))
        return [1000 * (time.monotonic() - json.loads(line)["sent"]) for line in lines]


def main(count=1000):
    client, count = httpx2.Client(), int(count)
    with echo_upstream() as (direct, _), vald_server("--upstream", direct) as (url, process):
        for name, body in REQUESTS.items():
            content, before = json.dumps(body).encode(), cpu_seconds(process)
            added = [
                milliseconds(client, url, content) - milliseconds(client, direct, content)
                for _ in range(count)
            ]
            print(
                f"{name} ({len(content) / 1000:.1f} kB, n = {count}):"
                f" median {median(added):+.2f} ms,"
                f" 95th percentile {quantiles(added, n=20)[-1]:+.2f} ms;"
                f" {1000 * (cpu_seconds(process) - before) / count:.2f} ms of the gateway's CPU"
            )
        plain, forwarded = chunk_delays(client, direct), chunk_delays(client, url)
        print(
            f"A chunk, sent every 5 ms (n = {len(forwarded)}): median"
            f" {median(forwarded) - median(plain):+.2f} ms, slowest {max(forwarded):.2f} ms in all"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
