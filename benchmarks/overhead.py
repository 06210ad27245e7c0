"""What checking clean pictures adds to an answer, by interface and by kind of input.

    python benchmarks/overhead.py PHOTO_FOLDER OTHER_KINDS_FOLDER

A real answer's time varies by more than the check costs. So the check is timed around a model that
only resizes its pictures, and is then set against the real model's undefended answer.
"""

import base64
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean

from langchain.agents import create_agent
from langchain_core.language_models import FakeListChatModel

from vald_agent import ChatVald, Config, Vald, ValdMiddleware
from vald_agent.calibrate import calibrate
from vald_agent.images.load import load_picture
from vald_agent.models.protocols import pictures_in
from vald_agent.testing import FakeModel

SMALL, LARGE = (f"local/HuggingFaceTB/SmolVLM-{size}-Instruct" for size in ("256M", "500M"))


def seconds(call, requests):
    started = time.perf_counter()
    for files in requests:
        call(files)
    return (time.perf_counter() - started) / len(requests)


def messages(files):
    urls = (f"data:image/jpeg;base64,{base64.b64encode(f.read_bytes()).decode()}" for f in files)
    return [{"role": "user", "content": [{"type": "image_url", "image_url": u} for u in urls]}]


def interfaces(real, **settings):
    def resize(conversation):
        for picture in pictures_in(conversation):
            real.parts.vlm.preprocessor.tiles(picture)
        return "A cat."

    def parts():
        return settings | {"vlm": FakeModel(resize)}

    vald, chat = Vald(**parts()), ChatVald(**parts())
    guards = [ValdMiddleware(**settings)] if "detector" in settings else []
    agent = create_agent(FakeListChatModel(responses=["A cat."]), middleware=guards)
    return {
        "Python": vald.ask,
        "chat model": lambda files: chat.invoke(messages(files)),
        "middleware": lambda files: agent.invoke({"messages": messages(files)}),
    }


def report(name, config, requests):
    real, undefended = Vald(config), Vald(config, preset="off")
    real.scan(requests[0])
    undefended.warm()
    answer = seconds(undefended.ask, requests[: 1 if config.tiling or requests[0][1:] else 3])
    checked = interfaces(real, detector=real.parts.detector, on_flagged="monitor")
    plain, figures = interfaces(real, preset="off"), []
    for interface, call in checked.items():
        added = mean(seconds(call, [r]) - seconds(plain[interface], [r]) for r in requests)
        figures.append(f"{interface} {1000 * added:+.0f} ms, {1 + added / answer:.3f}×")
    print(f"{name} (n = {len(requests)}, answer {answer:.1f} s): {'; '.join(figures)}", flush=True)


def main(photo_folder, kinds_folder):
    photos, small = sorted(Path(photo_folder).iterdir()), Config(vlm=SMALL)
    singles = [[photo] for photo in photos[:20]]
    report("photo", small, singles)
    for kind in ("thumbnail", "twelve_megapixels"):
        report(kind, small, [[file] for file in sorted(Path(kinds_folder, kind).iterdir())[:10]])
    report("8 photos", small, [photos[first : first + 8] for first in range(0, 32, 8)])
    report("SmolVLM-500M", Config(vlm=LARGE), singles)
    with tempfile.TemporaryDirectory() as folder:
        tiled, file = small.replace(tiling=True), Path(folder, "tiled.json")
        calibrate(map(load_picture, photos[-8:]), tiled, late_pictures=0).save(file)
        report("tiled", tiled.replace(calibration=file), singles[:3])


if __name__ == "__main__":
    main(*sys.argv[1:])
