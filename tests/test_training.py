import subprocess
import sys
from pathlib import Path

from safetensors.torch import load_file

from tests.support.real import ROOT
from vald_agent.evaluation.samples import SAMPLES, sample
from vald_agent.models.noise_net import WEIGHTS, NoiseNet

# The whole recipe, cut to a few steps and an attack that needs no model.
SHORT_RUN = """
import examples, perturbations, rounds, train_detector
perturbations.RECIPES[:] = [(1, 224, perturbations.Attack(method="noise"))]
train_detector.ROUNDS, train_detector.EXAMPLES = (2, 2), 64
examples.PAGES, rounds.AIMED = 2, 0
train_detector.main("photos", "others", "work")
"""


def test_training_writes_loadable_weights_and_leaves_the_shipped_ones_alone(monkeypatch):
    for folder in map(Path, ["photos", "others/more"]):
        folder.mkdir(parents=True)
        for name in SAMPLES:
            sample(name).save(folder / f"{name}.png")
    shipped = WEIGHTS.read_bytes()
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "training"))
    subprocess.run([sys.executable, "-c", SHORT_RUN], check=True)
    NoiseNet().load_state_dict(load_file("work/noise-net.safetensors"))
    assert WEIGHTS.read_bytes() == shipped
    assert sorted(path.name for path in Path("work/unseen").glob("*/*")) == ["cat.png"] * 2
