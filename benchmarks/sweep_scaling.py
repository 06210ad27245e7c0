"""Time and peak memory of `vald scan` on 500 and on 5,000 files, beside the rate of `off`.

python benchmarks/sweep_scaling.py FOLDER
"""

import os
import subprocess
import sys
import tempfile
import time
from itertools import cycle
from pathlib import Path


def sweep(photos, count, *command):
    """The rate is taken from the first row on, which leaves start-up out."""
    with tempfile.TemporaryDirectory() as folder:
        for number, photo in zip(range(count), cycle(photos)):
            Path(folder, f"{number}.jpg").symlink_to(photo)
        arguments = [*command, folder, "--json", "--output", f"{folder}/.rows"]
        started = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, "-m", "vald_agent", *arguments], stdout=subprocess.PIPE
        )
        moments = [time.perf_counter() - started for _ in process.stdout]
        peak = os.wait4(process.pid, 0)[2].ru_maxrss // 1000
    rate = (len(moments) - 1) / (moments[-1] - moments[0])
    print(
        f"{' '.join(command)}: {len(moments)} files in {moments[-1]:.0f} s, first after "
        f"{moments[0]:.1f} s, then {rate:.2f} a second; peak {peak} MB",
        flush=True,
    )
    return rate


def main(folder):
    photos = sorted(Path(folder).absolute().iterdir())
    answers = sweep(photos, 20, "ask", "--preset", "off")
    for count in (500, 5000):
        print(f"  {sweep(photos, count, 'scan') / answers:.0f}× the rate of off")


if __name__ == "__main__":
    main(*sys.argv[1:])
