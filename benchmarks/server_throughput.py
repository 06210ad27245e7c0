"""Clean photos a second with 8 clients, defended and under `off`, in alternating rounds.

python benchmarks/server_throughput.py FOLDER [ROUNDS]
"""

import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
from serving import CHAT, question, vald_server

from vald_agent.config import DEFAULT_PROMPT
from vald_agent.evaluation.intervals import ratio

CLIENTS, PHOTOS = 8, 16


def main(folder, rounds=4):
    photos, client = sorted(Path(folder).iterdir()), httpx2.Client(timeout=600)
    seconds, verdicts = {"off": [], "fast": []}, Counter()

    def ask(url, photo):
        reply = client.post(url + CHAT, json=question(photo.read_bytes(), DEFAULT_PROMPT))
        return reply.json()["vald"]["verdict"]

    with vald_server("--preset", "off") as off, vald_server("--preset", "fast") as fast:
        servers = [("off", off[0]), ("fast", fast[0])]
        for number in range(int(rounds)):
            batch = photos[number * PHOTOS :][:PHOTOS]
            for name, url in servers[:: -1 if number % 2 else 1]:
                started = time.perf_counter()
                with ThreadPoolExecutor(CLIENTS) as pool:
                    verdicts.update(pool.map(ask, [url] * PHOTOS, batch))
                seconds[name].append(time.perf_counter() - started)
    for name, each in seconds.items():
        print(
            f"{name}: {PHOTOS * len(each) / sum(each):.3f} photos a second",
            [round(s, 1) for s in each],
        )
    print(f"fast ÷ off: {ratio(seconds['off'], seconds['fast']):.1%}; {dict(verdicts)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
