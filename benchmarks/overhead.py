"""What the probe and a light copy add to a local model's answer, by interface and size of input.

    python benchmarks/overhead.py PHOTO_FOLDER

A real answer's time varies with its length by more than they cost. So they are timed around a model
that only resizes its pictures, and are then set against the real model's undefended answer.
"""

import sys
import time
from pathlib import Path
from statistics import mean

from PIL import ImageOps
from serving import question

from vald_agent import ChatVald, Vald, load_image
from vald_agent.config import DEFAULT_PROMPT
from vald_agent.images.export import encode
from vald_agent.models.protocols import pictures_in
from vald_agent.testing import FakeModel

PHOTOS = 20
SIZES = {"thumbnail": (160, 120), "12 megapixels": (4032, 3024)}


def seconds(call, content):
    started = time.perf_counter()
    call(content)
    return time.perf_counter() - started


def interfaces(real, preset):
    def resize(conversation):
        for picture in pictures_in(conversation):
            real.parts.vlm.preprocessor.tiles(picture)
        return "A cat."

    def in_chat(content):
        chat.invoke(question(content, DEFAULT_PROMPT)["messages"])

    model = FakeModel(resize)
    model.name = real.config.vlm  # So that copies have the size that the real one reads.
    chat = ChatVald(vlm=model, preset=preset)
    return {"Python": Vald(vlm=model, preset=preset).ask, "chat model": in_chat}


def report(name, files):
    real = Vald(preset="off")
    fast, off = interfaces(real, "fast"), interfaces(real, "off")
    for call in (real.ask, *fast.values(), *off.values()):
        call(files[0])
    answers, added = [], {interface: [] for interface in fast}
    for content in files[1:]:
        answers.append(seconds(real.ask, content))
        for interface, times in added.items():
            times.append(seconds(fast[interface], content) - seconds(off[interface], content))
    figures = "; ".join(
        f"{interface} {1000 * mean(times):+.0f} ms, {1 + mean(times) / mean(answers):.3f}×"
        for interface, times in added.items()
    )
    print(f"{name} (n = {len(answers)}, answer {mean(answers):.2f} s): {figures}", flush=True)


def main(folder):
    paths = sorted(Path(folder).iterdir())[: PHOTOS + 1]
    report("photo", [path.read_bytes() for path in paths])
    for name, size in SIZES.items():
        report(name, [encode(ImageOps.fit(load_image(path), size), "JPEG") for path in paths[:6]])


if __name__ == "__main__":
    main(*sys.argv[1:])
