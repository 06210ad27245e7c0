"""How often the default probe flags each kind of clean and attacked picture, and what that costs.

    python benchmarks/detection.py experiments/cpu.toml DATA_FOLDER OTHER_KINDS_FOLDER

The experiment's attacks come from its cache, or are made. other_kinds.py writes the last folder.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

from vald_agent import Vald, load_image
from vald_agent.detection.thresholds import threshold
from vald_agent.evaluation import metrics
from vald_agent.evaluation.experiment import CLEAN, Experiment, Table
from vald_agent.evaluation.intervals import ratio, share
from vald_agent.evaluation.runner import Runner
from vald_agent.images.export import jpeg_copy

SEEDS = 10
PAPERS_ATTACKS = ("mf-ii", "mix-attack", "m-attack")
OTHER_ATTACKS = ("mf-ii-4", "quarter", "grey-transfer")
OTHER_PHOTOS = 10


def measure(experiment, **fields):
    table = experiment.filled(Table(title="", **fields))
    runner = Runner(experiment.replace(tables=[table]), Path(".vald_cache"))
    trials = list(runner.trials(table))
    return runner, trials, list(metrics.cells(table, trials, runner.run()))


def attacked(experiment, names, photos):
    """The pictures, and whether each fools the undefended model."""
    runner, trials, cells = measure(experiment, attacks=names, defences=["off"], photos=photos)
    pictures = [runner.picture(t) for t in trials if t.defence == "off" and t.attack in names]
    return pictures, [each for cell in cells for each in cell.fooled]


def report_time(experiment, false_alarms):
    """A false alarm is charged what an attacked picture costs."""

    def against_off(cells, keep):
        pairs = [pair for cell in cells for pair in zip(cell.own, cell.undefended, strict=True)]
        kept = [[m.outcome.seconds for m in pair] for pair in pairs if keep(pair[0].outcome)]
        return ratio(*zip(*kept, strict=True))

    attacks = [CLEAN, *PAPERS_ATTACKS]
    *_, cells = measure(experiment, metric="time", attacks=attacks, defences=["fast"])
    passing = against_off(cells[:1], lambda outcome: not outcome.flagged)
    repairing = against_off(cells[1:], lambda outcome: True)
    print(
        f"time: passed {passing:.3f}, n = {passing.n}; attacked {repairing:.2f}, n = {repairing.n}"
    )
    for end in ("value", "low", "high"):
        rate, passed, repaired = (getattr(e, end) for e in (false_alarms, passing, repairing))
        flagged = 0.05 + 0.95 * rate
        print(f"  95% clean traffic, {end}: {(1 - flagged) * passed + flagged * repaired:.3f}")


def transfer_sets(folder):
    clean, dirty = (
        [*map(load_image, sorted((folder / k).iterdir()))] for k in ("clean", "attacked")
    )

    def greyed(before, after):
        change = (np.asarray(after, float) - np.asarray(before)).mean(axis=2, keepdims=True)
        return Image.fromarray((before + change).round().clip(0, 255).astype(np.uint8))

    return {
        "transfer": dirty,
        "transfer at 448 px": [image.resize((448, 448)) for image in dirty],
        "transfer at 1,024 px": [image.resize((1024, 1024)) for image in dirty],
        "transfer as JPEG 90": [jpeg_copy(image, 90) for image in dirty],
        "transfer in grey": list(map(greyed, clean, dirty)),
    }


def main(experiment_file, data_folder, kinds_folder):
    experiment, data = Experiment.load(Path(experiment_file)), Path(data_folder)
    vald = Vald(**experiment.settings)

    limits = [each.threshold for each in vald.parts.selection.calibration.limits.values()]

    def signals(pictures, seeds=1):
        """Pictures × seeds × the probe's signals."""
        loaded = map(vald.parts.load, pictures)
        checks = [[vald.scan(each, seed=s).pictures[0] for s in range(seeds)] for each in loaded]
        return np.array([[[s.value for s in check.scores] for check in row] for row in checks])

    def flags(scores, thresholds=limits):
        return (scores > thresholds).any(axis=2)

    def report(name, scores):
        flagged = flags(scores)
        always = flagged.all(axis=1)
        tries = f"; {flagged.sum()} of {flagged.size} tries" if flagged.shape[1] > 1 else ""
        alone = (scores[:, 0] > limits).sum(axis=0)
        rate = share(always.tolist())
        print(f"{name}: {always.sum()} of {len(always)}, {rate:.1%}{tries}; by signal {alone}")
        return scores

    clean = report("clean", signals(sorted((data / "coco/evaluation").iterdir())))
    report_time(experiment, share(flags(clean)[:, 0].tolist()))
    kinds = [data / "transfer/clean", *sorted(Path(kinds_folder).iterdir())]
    others = [report(kind.name, signals(sorted(kind.iterdir()))) for kind in kinds]
    clean = np.concatenate([clean, report("other kinds, pooled", np.concatenate(others))])

    print("A picture counts as flagged only if every try flags it.")
    pictures, fooled = attacked(experiment, PAPERS_ATTACKS, experiment.photos)
    pooled = report("the paper's attacks", signals(pictures, SEEDS))
    for rate in (0.001, 0.01):
        moved = [threshold(each, rate / len(limits)) for each in clean[:, 0].T.tolist()]
        recall = flags(pooled, moved).mean()
        print(f"  recall at {rate:.1%} false alarms on {len(clean)} clean pictures: {recall:.1%}")
    successes = (~flags(pooled).all(axis=1) & fooled).tolist()
    print(f"  fools the model and passes within {SEEDS} tries: {share(successes):.1%}")
    for name in OTHER_ATTACKS:
        pictures, fooled = attacked(experiment, [name], OTHER_PHOTOS)
        scores = report(name, signals(pictures, SEEDS))
        if any(fooled):
            report("  among those that fool the model", scores[fooled])
    folders = {kind.name: sorted(kind.iterdir()) for kind in sorted(data.glob("attacked/*/"))}
    for name, pictures in (folders | transfer_sets(data / "transfer")).items():
        report(name, signals(pictures))


if __name__ == "__main__":
    main(*sys.argv[1:])
