"""How long a light copy takes, from a decoded JPEG to the bytes that are sent on.

python benchmarks/restoring_time.py PHOTO_FOLDER
"""

import sys
import time
from pathlib import Path
from statistics import median

from PIL import ImageOps

from vald_agent import Config, load_image
from vald_agent.images.export import encode
from vald_agent.images.folders import find_pictures
from vald_agent.images.load import load_picture
from vald_agent.views import Views

SIZES = [(512, 512), (640, 480), (1280, 800), (1600, 1200), (2600, 1950), (4032, 3024)]
PHOTOS = 11


def measure(photo, size):
    original = load_picture(encode(ImageOps.fit(photo, size), "JPEG", quality=90))
    views, wall, cpu = Views(original, Config(), seed=0), time.perf_counter(), time.process_time()
    _, content = views.light.picture.encoded
    return time.perf_counter() - wall, time.process_time() - cpu, len(content) / len(original.file)


def main(folder):
    photos = [load_image(path) for path in list(find_pictures([Path(folder)]))[:PHOTOS]]
    for size in SIZES:
        wall, cpu, growth = map(median, zip(*(measure(p, size) for p in photos), strict=True))
        print(
            f"{size[0]}×{size[1]}: {1000 * wall:.0f} ms, {1000 * cpu:.0f} ms of CPU,",
            f"{growth:.2f}× the bytes (medians of {len(photos)})",
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
