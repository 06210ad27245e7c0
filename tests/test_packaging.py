import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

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
