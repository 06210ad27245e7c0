"""What a hosted call gains: from a JPEG's bytes, through the probe, to its light copy's bytes.

python benchmarks/restoring_time.py PHOTO_FOLDER
"""

import sys
import time
from pathlib import Path
from statistics import median

from PIL import ImageOps

from vald_agent import Vald, load_image
from vald_agent.images.export import encode
from vald_agent.images.folders import find_pictures

SIZES = [(512, 512), (640, 480), (1280, 800), (1600, 1200), (2600, 1950), (4032, 3024)]
PHOTOS = 11


def measure(vald, photo, size):
    original = encode(ImageOps.fit(photo, size), "JPEG", quality=90)
    wall, cpu = time.perf_counter(), time.process_time()
    restored = vald.restore(original)
    growth = len(restored.encoded[1]) / len(original)
    probe = restored.result.timings["early_detection"]
    return time.perf_counter() - wall, time.process_time() - cpu, probe, growth


def main(folder):
    photos = [load_image(path) for path in list(find_pictures([Path(folder)]))[:PHOTOS]]
    vald = Vald()
    for size in SIZES:
        runs = [measure(vald, photo, size) for photo in photos]
        wall, cpu, probe, growth = map(median, zip(*runs, strict=True))
        print(
            f"{size[0]}×{size[1]}: {1000 * wall:.0f} ms, of which the probe {1000 * probe:.0f};",
            f"{1000 * cpu:.0f} ms of CPU;",
            f"{growth:.2f}× the bytes (medians of {len(photos)})",
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
