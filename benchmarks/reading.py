"""How much print survives a restoration, as Tesseract reads it.

    python benchmarks/reading.py FOLDER...

A picture's words are those that Tesseract is sure of in the original. It loses some of them on any
other copy, so each count is set against that on a copy shifted by half a pixel.
"""

import csv
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

from PIL import Image

from vald_agent import Config
from vald_agent.evaluation.cache import Cache, key_of
from vald_agent.evaluation.intervals import ratio
from vald_agent.images.folders import find_pictures
from vald_agent.images.load import load_picture
from vald_agent.images.picture import Picture
from vald_agent.views import Views

SURE = 80


def words(picture, confidence=0):
    def read():
        command = ["tesseract", "-", "-", "tsv"]
        options = {"env": os.environ | {"OMP_THREAD_LIMIT": "1"}, "stderr": subprocess.DEVNULL}
        return subprocess.check_output(command, input=picture.encoded[1], **options)

    table = Cache(Path(".vald_cache")).remember(key_of("tesseract", picture), read).decode()
    rows = csv.DictReader(table.splitlines(), delimiter="\t", quoting=csv.QUOTE_NONE)
    return Counter(
        row["text"].strip()
        for row in rows
        if float(row["conf"]) >= confidence and any(map(str.isalnum, row["text"]))
    )


def shifted(image):
    half = (1, 0, 0.5, 0, 1, 0.5)
    return image.transform(image.size, Image.Transform.AFFINE, half, Image.Resampling.BICUBIC)


def words_kept(path):
    original = load_picture(path)
    views, sure = Views(original, Config(), seed=0), words(original, SURE)
    copies = (Picture.from_image(shifted(original.image)), views.light.picture, views[0].picture)
    return [(words(copy) & sure).total() for copy in copies]


def main(*folders):
    for folder in map(Path, folders):
        counts = [words_kept(path) for path in find_pictures([folder])]
        control, light, firm = zip(*(each for each in counts if each[0]), strict=True)
        print(
            f"{folder.name}: {sum(control)} words in {len(control)} pictures;",
            f"light {ratio(light, control):.1%}, firm {ratio(firm, control):.1%}",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
