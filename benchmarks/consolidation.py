"""Where `paper` loses score: in its views, its LLM or our check on the LLM.

    python benchmarks/consolidation.py experiments/cpu.toml DEFENCE PHOTOS ATTACK...

DEFENCE is one that consolidates every picture with an LLM, such as always-on. Each figure is a
share of the undefended clean score. Responses come from the experiment's cache, or are made.
"""

import sys
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np

from vald_agent import Vald
from vald_agent.consolidation.parsing import parse_reply
from vald_agent.evaluation import metrics
from vald_agent.evaluation.baselines.defences import cached_models, defence_config
from vald_agent.evaluation.cache import Cache
from vald_agent.evaluation.experiment import Experiment, Table
from vald_agent.evaluation.intervals import ratio
from vald_agent.evaluation.runner import Runner

CACHE = Path(".vald_cache")


class Overheard:
    """A result holds the checked answer, and not what the LLM itself said."""

    def __init__(self, llm):
        self.name, self.agenerate, self._llm = llm.name, llm.agenerate, llm

    def generate(self, *arguments, **options):
        [self.reply] = self._llm.generate(*arguments, **options)
        return [self.reply]


def scores(runner, vald, llm, trial):
    result = vald.ask(runner.picture(trial), runner.experiment.prompt)
    references = runner.photos(trial.dataset)[trial.photo].references
    score = partial(runner.score, references=references)
    responses = [view.response for view in result.views]
    views, vectors = list(map(score, responses)), vald.parts.embedder.embed(responses)
    central = responses[(vectors @ vectors.T).sum(axis=1).argmax()]
    return {
        "checked": score(result.answer),
        "with the most central view in place of suspect": score(result.answer or central),
        "the LLM unchecked": score(parse_reply(llm.reply.text).answer),
        "an average view": np.mean(views),
        "the best view, picked with the references": max(views),
    }


def main(experiment_file, defence, photos, *attacks):
    experiment = Experiment.load(Path(experiment_file))
    table = experiment.filled(Table(title="", attacks=attacks, defences=[defence], photos=photos))
    runner, cache = Runner(experiment.replace(tables=[table]), CACHE), Cache(CACHE)
    config = defence_config(experiment, table.models[0], experiment.defences[defence], cache)
    models = cached_models(config, cache)
    llm = Overheard(models["consolidator"])
    vald, trials = Vald(config, vlm=models["vlm"], consolidator=llm), list(runner.trials(table))

    for cell in metrics.cells(table, trials, runner.run()):
        columns = defaultdict(list)
        for trial in (t for t in trials if (t.attack, t.defence) == (cell.attack, defence)):
            for name, value in scores(runner, vald, llm, trial).items():
                columns[name].append(value)
        clean = [measured.score for measured in cell.undefended_clean]
        print(f"{cell.attack}, n = {len(clean)}")
        for name, values in columns.items():
            print(f"  {name}: {ratio(values, clean):.0%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
