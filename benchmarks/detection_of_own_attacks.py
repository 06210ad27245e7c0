"""How often the probe flags an experiment's attacks, over ten scans of each picture.

    python benchmarks/detection_of_own_attacks.py EXPERIMENT PHOTOS ATTACK...

The attacks come from the experiment's cache, or are made.
"""

import sys
from pathlib import Path

from vald_agent import Vald
from vald_agent.evaluation import metrics
from vald_agent.evaluation.experiment import Experiment, Table
from vald_agent.evaluation.runner import Runner

SCANS = 10


def main(experiment_file, photos, *attacks):
    experiment = Experiment.load(Path(experiment_file))
    table = experiment.filled(Table(title="", attacks=attacks, defences=["fast"], photos=photos))
    runner = Runner(experiment.replace(tables=[table]), Path(".vald_cache"))
    trials, vald = list(runner.trials(table)), Vald(**experiment.settings)
    for cell in metrics.cells(table, trials, runner.run()):
        own = (t for t in trials if (t.attack, t.defence) == (cell.attack, "fast"))
        flagged = [
            sum(vald.scan(picture, seed=seed).verdict == "suspect" for seed in range(SCANS))
            for picture in map(runner.picture, own)
        ]
        fooling = [count for count, fooled in zip(flagged, cell.fooled, strict=True) if fooled]
        print(
            f"{cell.attack}: {sum(flagged)} of {SCANS * len(flagged)} scans; among the pictures "
            f"that halve `fast`'s score, {sum(fooling)} of {SCANS * len(fooling)}"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
