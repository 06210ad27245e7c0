"""Experiment files."""

from pathlib import Path

import pytest

from tests.evaluation.experiments import write_experiment
from tests.support.real import ROOT
from vald_agent import ConfigError
from vald_agent.evaluation.experiment import Experiment


@pytest.mark.parametrize(
    "file", sorted((ROOT / "experiments").glob("*.toml")), ids=lambda f: f.name
)
def test_the_shipped_experiments_are_valid(file):
    assert Experiment.load(file).tables


@pytest.mark.parametrize("name", ["cpu", "paper"])
def test_the_papers_experiments_give_each_published_baseline_a_row(name):
    experiment = Experiment.load(ROOT / f"experiments/{name}.toml")
    kinds = {experiment.defences[row].kind for t in experiment.tables for row in t.defences}
    assert kinds >= {"smoothvlm", "smoothvlm-views", "jailguard", "dps"}


def test_the_experiment_as_published_leaves_its_llm_unchecked():
    experiment = Experiment.load(ROOT / "experiments/paper.toml")
    settings = experiment.defences["paper"].settings
    assert not experiment.config(experiment.models[0], **settings).check_consolidator


def test_a_misspelt_name_suggests_the_right_one():
    write_experiment('defences.fast = {}\ntables = [{ title = "T", defences = ["fats"] }]')
    with pytest.raises(ConfigError, match="Did you mean fast"):
        Experiment.load(Path("tiny.toml"))


@pytest.mark.parametrize("earlier", ["a", "b", "c"])
def test_an_attack_continues_only_one_that_stands_above_it(earlier):
    write_experiment(
        f'defences.fast = {{}}\nattacks.a = {{ method = "mf-ii", continues = "{earlier}" }}\n'
        'attacks.b = { method = "mf-ii" }'
    )
    with pytest.raises(ConfigError, match=f"no earlier attack called {earlier}"):
        Experiment.load(Path("tiny.toml"))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('variants.v = { of = "nose" }', "Did you mean noise"),
        ('variants.noise.of = "noise"', "taken"),
    ],
)
def test_a_variant_needs_known_attacks_and_a_name_of_its_own(line, cause):
    write_experiment(f'defences.fast = {{}}\nattacks.noise = {{ method = "noise" }}\n{line}')
    with pytest.raises(ConfigError, match=cause):
        Experiment.load(Path("tiny.toml"))
