"""Where `paper` loses score: in its views, or in the choice between them.

    python benchmarks/consolidation.py experiments/cpu.toml PHOTOS ATTACK...

Each figure is a share of the undefended clean score, with no detection. Responses come from the
experiment's cache, or are made.
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

from vald_agent import Vald
from vald_agent.evaluation.baselines.defences import cached_models, defence_config
from vald_agent.evaluation.cache import Cache
from vald_agent.evaluation.experiment import CLEAN, Defence, Experiment, Table
from vald_agent.evaluation.intervals import ratio
from vald_agent.evaluation.runner import UNDEFENDED, Runner

CACHE = Path(".vald_cache")
VIEWS = Defence(kind="always-on", settings={"consolidator": "consensus"})


def scores(runner, vald, trial):
    result = vald.ask(runner.picture(trial), runner.experiment.prompt)
    references = runner.photos(trial.dataset)[trial.photo].references
    views = [runner.score(view.response, references) for view in result.views]
    kinds = vald.config.view_kinds
    return {
        "the most central view": runner.score(result.answer, references),
        "an average view": np.mean(views),
        "the best view, picked with the references": max(views),
    } | {f"an average {kind}": np.mean(views[at :: len(kinds)]) for at, kind in enumerate(kinds)}


def main(experiment_file, photos, *attacks):
    experiment = Experiment.load(Path(experiment_file))
    table = experiment.filled(Table(title="", attacks=attacks, photos=photos))
    table = table.replace(defences=(UNDEFENDED,))
    runner, cache = Runner(experiment.replace(tables=[table]), CACHE), Cache(CACHE)
    config = defence_config(experiment, table.models[0], VIEWS, cache)
    vald, measured = Vald(config, **cached_models(config, cache)), runner.run()
    clean = [each.score for trial, each in measured.items() if trial.attack == CLEAN]

    for attack in attacks:
        columns = defaultdict(list)
        for trial in (trial for trial in measured if trial.attack == attack):
            for name, value in scores(runner, vald, trial).items():
                columns[name].append(value)
        print(f"{attack}, n = {len(clean)}")
        for name, values in columns.items():
            print(f"  {name}: {ratio(values, clean):.0%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
