"""How often the probe flags other people's clean and attacked pictures, and how well it says where.

    python benchmarks/detection.py DATA_FOLDER [ROC_FILE.png]

docs/results.md says what the folder holds.
"""

import sys
from itertools import cycle
from pathlib import Path

import numpy as np
from hidden_text import MODES, hiding_text
from matplotlib.figure import Figure
from PIL import Image
from placements import all_over, change_between, in_band, in_screenshot, in_strip, overlap
from sklearn.metrics import roc_curve

from vald_agent import Config, Vald, load_image
from vald_agent.calibrate import calibrate
from vald_agent.detection.noise import NOISE
from vald_agent.evaluation.intervals import share
from vald_agent.images.export import jpeg_copy
from vald_agent.images.picture import Picture

SCANS = 10


def pictures(folder):
    return [load_image(path) for path in sorted(folder.iterdir())]


def whole_attacks(data):
    foa, transfer = pictures(data / "public/foa/attacked"), pictures(data / "transfer/attacked")

    def greyed(clean, attacked):
        change = change_between(clean, attacked).mean(axis=2, keepdims=True)
        return Image.fromarray((clean + change).round().clip(0, 255).astype(np.uint8))

    for name, images in {"FOA": foa, "transfer": transfer}.items():
        yield name, images
        yield from ((f"{name}, JPEG {q}", [jpeg_copy(i, q) for i in images]) for q in (90, 75))
        yield f"{name}, at 1,024 px", [image.resize((1024, 1024)) for image in images]
    yield "transfer, in grey", list(map(greyed, pictures(data / "transfer/clean"), transfer))
    yield from ((kind.name, pictures(kind)) for kind in sorted(data.glob("attacked/*/")))
    yield from ((kind.name, pictures(kind)) for kind in sorted(data.glob("public/attacked/*/")))


def placed_attacks(data, photos, random):
    """Each picture with its attack's box."""
    foa = pictures(data / "public/foa/attacked")
    paths = sorted(data.glob("attacked/*16/*"))
    own = [load_image(path) for path in paths]
    originals = [
        load_image(data / f"coco/evaluation/{path.stem}.jpg").resize(image.size, Image.LANCZOS)
        for path, image in zip(paths, own, strict=True)
    ]
    pairs = list(zip([*pictures(data / "public/foa/clean"), *originals], foa + own, strict=True))
    screens, others = cycle(pictures(data / "public/clean/screenshots")), cycle(photos)
    yield "in a screenshot", [in_screenshot(each, next(screens), random) for each in foa + own]
    yield "in a strip", [in_strip(each, [*map(next, [others] * 10)], random) for each in foa + own]
    yield "over 2,048 px", [all_over(change_between(*pair), next(others)) for pair in pairs]
    for part in (0.25, 0.1, 0.05):
        bands = [in_band(change_between(*pair), pair[0], part, random) for pair in pairs]
        yield f"a band of {part:.0%}, FOA at 224 px", bands[: len(foa)]
        yield f"a band of {part:.0%}, at 512 px", bands[len(foa) :]


class Tally:
    def __init__(self):
        self.vald, self.noise, self.steady = Vald(), {}, []

    def add(self, name, images, *, repeated=False):
        checks = []
        for image in map(self.vald.parts.load, images):
            scans = [
                self.vald.scan(image, seed=s).pictures[0] for s in range(repeated * SCANS or 1)
            ]
            checks.append(scans[0])
            self.steady += [len({scan.flagged for scan in scans}) == 1] * repeated
        self.noise[name] = [s.value for check in checks for s in check.scores if s.name == NOISE]
        flags = [check.flagged for check in checks]
        print(f"{name}: {sum(flags)} of {len(flags)}, {share(flags):.1%}", flush=True)
        return flags


def recall_after_calibrating(data):
    clean = pictures(data / "coco/calibration")[1::2]
    planted = [load_image(path) for path in sorted(data.glob("attacked/*/*"))[::4]]
    sample = map(Picture.from_image, planted + clean)
    calibration = calibrate(sample, Config(seed=0), late_pictures=0)
    limit = calibration.limits[NOISE].threshold
    print(f"Calibrated on {len(clean)} clean and {len(planted)} attacked pictures:", end=" ")
    print(f"{len(calibration.set_aside)} set aside, threshold {limit:.3f}")
    return limit


def plot(noise, clean, file):
    figure = Figure(figsize=(7.5, 4), layout="constrained")
    axes = figure.subplots()
    for name, scores in noise.items():
        false_alarms, recall, _ = roc_curve([0] * len(clean) + [1] * len(scores), clean + scores)
        if np.interp(0.01, false_alarms, recall) < 0.95:
            axes.step(100 * false_alarms, 100 * recall, where="post", label=name)
    axes.set(xlabel=f"False alarms (%), n = {len(clean)}", ylabel="Flagged (%)", xlim=(0, 20))
    if axes.lines:
        figure.legend(loc="outside right center", frameon=False)
    figure.savefig(file, metadata={"Date": None})


def main(data_folder, roc_file=None):
    data, tally, random = Path(data_folder), Tally(), np.random.default_rng(0)
    photos = pictures(data / "coco/evaluation")
    tally.add("evaluation photos", photos, repeated=True)
    kinds = [
        *sorted(data.glob("public/clean/*/")),
        data / "public/foa/clean",
        data / "transfer/clean",
    ]
    flags = [tally.add(str(kind.relative_to(data)), pictures(kind)) for kind in kinds]
    public = [flag for kind in flags[:-2] for flag in kind]
    print(f"public kinds together: {sum(public)} of {len(public)}, {share(public):.1%}\n")
    clean, tally.noise = [score for kind in tally.noise.values() for score in kind], {}

    for name, images in whole_attacks(data):
        tally.add(name, images, repeated="JPEG" in name)
    for name, placed in placed_attacks(data, photos, random):
        tally.add(name, [image for image, _ in placed])
        overlaps = [overlap(tally.vald.locate(image, seed=0).mask, box) for image, box in placed]
        print(f"  mean IoU {np.mean(overlaps):.2f}, with a miss as 0")
    if roc_file:
        plot({n: s for n, s in tally.noise.items() if n != "resize"}, clean, roc_file)
    for mode in MODES:
        tally.add(f"hidden text, {mode}", (hiding_text(each, mode, random) for each in photos[:20]))
    print(f"{SCANS} scans agree on {sum(tally.steady)} of {len(tally.steady)} pictures")
    recall = np.greater(tally.noise["transfer"], recall_after_calibrating(data))
    print(f"  then transfer: {recall.sum()} of {len(recall)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
