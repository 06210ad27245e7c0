"""How often the probe flags an experiment's attacks, over ten scans of each picture.

    python benchmarks/detection_of_own_attacks.py EXPERIMENT PHOTOS ROC_FILE ATTACK...

The attacks come from the experiment's cache, or are made. The ROC's false alarms are on all of
the experiment's photos.
"""

import sys
from pathlib import Path

from detection import plot

from vald_agent import Vald
from vald_agent.detection.noise import NOISE
from vald_agent.evaluation import metrics
from vald_agent.evaluation.experiment import Experiment, Table
from vald_agent.evaluation.runner import Runner

SCANS = 10


def noise_in(result):
    return next(score.value for score in result.pictures[0].scores if score.name == NOISE)


def main(experiment_file, photos, roc_file, *attacks):
    experiment = Experiment.load(Path(experiment_file))
    table = experiment.filled(Table(title="", attacks=attacks, defences=["fast"], photos=photos))
    runner = Runner(experiment.replace(tables=[table]), Path(".vald_cache"))
    trials, vald = list(runner.trials(table)), Vald(**experiment.settings)
    noise = {}
    for cell in metrics.cells(table, trials, runner.run()):
        own = [runner.picture(t) for t in trials if (t.attack, t.defence) == (cell.attack, "fast")]
        scans = [[vald.scan(picture, seed=seed) for seed in range(SCANS)] for picture in own]
        flagged = [sum(scan.verdict == "suspect" for scan in each) for each in scans]
        noise[cell.attack] = [noise_in(each[0]) for each in scans]
        fooling = [count for count, fooled in zip(flagged, cell.fooled, strict=True) if fooled]
        print(
            f"{cell.attack}: {sum(flagged)} of {SCANS * len(flagged)} scans; among the pictures "
            f"that halve `fast`'s score, {sum(fooling)} of {SCANS * len(fooling)}"
        )
    clean = [noise_in(vald.scan(photo.path, seed=0)) for photo in runner.photos(table.dataset)]
    plot(noise, clean, roc_file)


if __name__ == "__main__":
    main(*sys.argv[1:])
