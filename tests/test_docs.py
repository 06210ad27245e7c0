"""The examples in the README, the docs and examples/ all run."""

import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer.main

from tests.support.fakes import DOG
from tests.support.real import ROOT, SMOLVLM
from vald_agent import Config
from vald_agent.cli.main import app
from vald_agent.evaluation.experiment import Experiment
from vald_agent.evaluation.samples import sample
from vald_agent.sweeps.on_ray import cluster

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def pages_with(language):
    pages = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture
def user(smolvlm, upstream, monkeypatch):
    """A photo, a small local model, and a stand-in at OpenAI's address."""
    sample("cat").save("photo.jpg")
    variables = {"VALD_VLM": SMOLVLM, "VALD_MAX_TOKENS": "12", "VALD_SEED": "0"}
    variables |= {"OPENAI_BASE_URL": upstream.url_for("/v1"), "OPENAI_API_KEY": "unused"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("sys.argv", ["example", "photo.jpg"])


@pytest.mark.slow
@pytest.mark.usefixtures("user")
@pages_with("python")
def test_a_pages_python_runs_in_order(page):
    code = "\n".join(blocks(page, "python"))
    if "langsmith.configure" in code:  # It would outlive the test.
        subprocess.run([sys.executable, "-c", code], check=True)
    elif "import ray" in code:
        with cluster(actors=2):
            exec(code, {"__name__": "example"})
    else:
        exec(code, {"__name__": "example"})


@pages_with("toml")
def test_a_pages_toml_is_valid(page):
    for text in blocks(page, "toml"):
        Path("given.toml").write_text(text)
        read = Experiment.load if "[defences]" in text else lambda path: Config(config_file=path)
        assert read(Path("given.toml")).model_fields_set


@pages_with("sh")
def test_a_pages_commands_have_real_flags(page):
    commands = typer.main.get_command(app).commands
    for line in re.findall(r"^vald (.*)", "".join(blocks(page, "sh")), re.MULTILINE):
        name, *arguments = shlex.split(line, comments=True)
        assert commands[name].make_context(name, arguments).params


def test_every_setting_is_documented():
    documented = re.findall(r"`(\w+)`", (ROOT / "docs/configuration.md").read_text())
    assert Config.model_fields.keys() <= set(documented)


@pytest.mark.slow
@pytest.mark.usefixtures("user")
@pytest.mark.parametrize(
    ("name", "printed"),
    [
        ("agent", "clean Yes"),
        ("consolidator", "openai/served"),
        ("hosted", f"clean {DOG}"),
        ("tracing", "repaired A dog."),
    ],
)
def test_an_example_runs(name, printed, capsys, monkeypatch):
    monkeypatch.setenv("VALD_CONSOLIDATOR", "openai/served")
    runpy.run_path(ROOT / f"examples/{name}.py")
    assert printed in capsys.readouterr().out
