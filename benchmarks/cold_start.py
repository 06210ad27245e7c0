"""Seconds and peak memory of one `vald ask` in a new process, against `off`.

python benchmarks/cold_start.py PICTURE...
"""

import os
import subprocess
import sys
import time

from vald_agent.evaluation.intervals import mean, ratio

ROUNDS = 3


def run(picture, preset):
    command = [sys.executable, "-m", "vald_agent", "ask", picture, "--preset", preset]
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed.")
    return time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e9


def main(*pictures):
    for picture in pictures:
        rounds = [(*run(picture, "off"), *run(picture, "fast")) for _ in range(ROUNDS)]
        off_seconds, off_memory, seconds, memory = zip(*rounds, strict=True)
        print(
            f"{picture}: {mean(seconds).value:.1f} s, {ratio(seconds, off_seconds):.2f} × off; "
            f"{max(memory):.2f} GB, {ratio(memory, off_memory):.2f} × off"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
