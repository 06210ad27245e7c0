import ast
import shutil
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.real import ROOT


@pytest.mark.slow
def test_the_wheel_holds_every_module_prompt_template_and_calibration():
    expected = set()
    for folder, inside in (("vald_agent", ""), ("prompts", "vald_agent/")):
        shutil.copytree(ROOT / folder, folder, ignore=shutil.ignore_patterns("__pycache__"))
        expected |= {f"{inside}{path}" for path in Path(folder).rglob("*") if path.is_file()}
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, name)

    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "."], check=True)

    with zipfile.ZipFile(next(Path().glob("*.whl"))) as wheel:
        assert expected <= set(wheel.namelist())


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = (
                [node.module] if isinstance(node, ast.ImportFrom) else [n.name for n in node.names]
            )
            yield from (name.partition(".")[0] for name in names)


def test_every_import_is_declared_by_the_package_or_by_the_extra_that_needs_it():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    package, providers = ROOT / "vald_agent", packages_distributions()
    extras = {"server": "serve", "cli/serve.py": "serve", "sweeps/on_ray.py": "ray"}
    # What a baseline alone needs is asked for when that baseline is chosen.
    extras |= {"evaluation/baselines": "dev"}
    undeclared = set()
    for path in package.rglob("*.py"):
        lines = list(project["dependencies"])
        for place, extra in extras.items():
            if path.is_relative_to(package / place):
                lines += project["optional-dependencies"][extra]
        declared = {canonicalize_name(Requirement(line).name) for line in lines}
        for module in set(imported_by(path)) - sys.stdlib_module_names - {"vald_agent"}:
            if declared.isdisjoint(map(canonicalize_name, providers.get(module, ()))):
                undeclared.add(f"{module} in {path.relative_to(package)}")
    assert undeclared == set()


@pytest.mark.parametrize(
    ("missing", "arguments", "extra"),
    [("uvicorn", ["serve"], "serve"), ("ray.data", ["scan", "a.png", "--ray", 1], "ray")],
)
def test_a_missing_extra_names_itself(vald_command, monkeypatch, missing, arguments, extra):
    monkeypatch.setitem(sys.modules, missing, None)
    monkeypatch.delitem(sys.modules, "vald_agent.server.run", raising=False)
    monkeypatch.delattr("vald_agent.server.run", raising=False)
    status, _, error = vald_command(*arguments, "--preset", "off")
    assert (status, f"`{extra}` extra" in error) == (2, True)
