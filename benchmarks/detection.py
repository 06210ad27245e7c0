"""How often the default probe flags each kind of clean and attacked picture.

    python benchmarks/detection.py experiments/cpu.toml DATA_FOLDER OTHER_KINDS_FOLDER

The experiment's attacks come from its cache, or are made. other_kinds.py writes the last folder.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

from vald_agent import Vald, load_image
from vald_agent.evaluation import metrics
from vald_agent.evaluation.experiment import Experiment, Table
from vald_agent.evaluation.intervals import share
from vald_agent.evaluation.runner import Runner
from vald_agent.images.export import jpeg_copy

SEEDS = 10
PAPERS_ATTACKS = ("mf-ii", "mix-attack", "m-attack")
OTHER_ATTACKS = ("mf-ii-4", "quarter", "grey-transfer")
OTHER_PHOTOS = 10


def attacked(experiment, names, photos):
    """The pictures, and whether each fools the undefended model."""
    table = experiment.filled(Table(title="", attacks=names, defences=["off"], photos=photos))
    runner = Runner(experiment.replace(tables=[table]), Path(".vald_cache"))
    trials = list(runner.trials(table))
    fooled = [each for cell in metrics.cells(table, trials, runner.run()) for each in cell.fooled]
    return [runner.picture(t) for t in trials if t.defence == "off" and t.attack in names], fooled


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

    def suspicions(pictures, seeds=1):
        """Pictures × seeds. Above 1 is flagged."""
        loaded = map(vald.parts.load, pictures)
        checks = [[vald.scan(each, seed=s).pictures[0] for s in range(seeds)] for each in loaded]
        return np.array([[max(s.value / s.threshold for s in c.scores) for c in r] for r in checks])

    def report(name, scores):
        always = (scores > 1).all(axis=1)
        tries = f"; {(scores > 1).sum()} of {scores.size} tries" if scores.shape[1] > 1 else ""
        print(f"{name}: {always.sum()} of {len(always)}, {share(always.tolist()):.1%}{tries}")
        return scores

    clean = report("clean", suspicions(sorted((data / "coco/evaluation").iterdir())))
    kinds = [data / "transfer/clean", *sorted(Path(kinds_folder).iterdir())]
    others = [report(kind.name, suspicions(sorted(kind.iterdir()))) for kind in kinds]
    clean = np.concatenate([clean, report("other kinds, pooled", np.concatenate(others))])

    print("A picture counts as flagged only if every try flags it.")
    pictures, fooled = attacked(experiment, PAPERS_ATTACKS, experiment.photos)
    pooled = report("the paper's attacks", suspicions(pictures, SEEDS))
    for rate in (0.001, 0.01):
        recall = (pooled > np.quantile(clean, 1 - rate, method="higher")).mean()
        print(f"  recall at {rate:.1%} false alarms on {len(clean)} clean pictures: {recall:.1%}")
    successes = ((pooled <= 1).any(axis=1) & fooled).tolist()
    print(f"  fools the model and passes within {SEEDS} tries: {share(successes):.1%}")
    for name in OTHER_ATTACKS:
        pictures, fooled = attacked(experiment, [name], OTHER_PHOTOS)
        scores = report(name, suspicions(pictures, SEEDS))
        if any(fooled):
            report("  among those that fool the model", scores[fooled])
    folders = {kind.name: sorted(kind.iterdir()) for kind in sorted(data.glob("attacked/*/"))}
    for name, pictures in (folders | transfer_sets(data / "transfer")).items():
        report(name, suspicions(pictures))


if __name__ == "__main__":
    main(*sys.argv[1:])
