"""Photos a second through the gateway, with 8 clients and an upstream that answers at once.

    python benchmarks/gateway_throughput.py FOLDER [ROUNDS]

The clients and the upstream share the gateway's cores. No two files are the same.
"""

import json
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
from serving import CHAT, cpu_seconds, echo_upstream, question, vald_server

CLIENTS = 8


def main(folder, rounds=3):
    photos = [file.read_bytes() for file in sorted(Path(folder).iterdir())]
    client, verdicts, rates = httpx2.Client(timeout=600), Counter(), []
    with echo_upstream() as (direct, _), vald_server("--upstream", direct) as (url, process):

        def ask(content):
            return client.post(url + CHAT, content=content).json()["vald"]["verdict"]

        before = cpu_seconds(process)
        for number in range(int(rounds)):
            bodies = [json.dumps(question(b"%s%d" % (p, number), "A photo.")) for p in photos]
            started = time.perf_counter()
            with ThreadPoolExecutor(CLIENTS) as pool:
                verdicts.update(pool.map(ask, bodies))
            rates.append(len(photos) / (time.perf_counter() - started))
        cpu = 1000 * (cpu_seconds(process) - before) / verdicts.total()
    print(f"Photos a second in each round of {len(photos)}: {[round(rate, 1) for rate in rates]}")
    print(f"{cpu:.0f} ms of the gateway's CPU a photo; {dict(verdicts)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
