"""The changes that real attacks make, kept apart so that any picture can wear them.

MixAttack is left out, and so are other people's attacks, to show what the detector makes of a
family that it has never met.
"""

from typing import NamedTuple

import numpy as np
from rich.progress import track

from vald_agent import Config
from vald_agent.evaluation.attacks.methods import Attacker
from vald_agent.evaluation.experiment import Attack
from vald_agent.images.load import load_image

SMOLVLM = "local/HuggingFaceTB/SmolVLM-256M-Instruct"
DINO, VIT = "local/facebook/dinov2-small", "local/google/vit-base-patch16-224"
SIGLIP, RESNET = "local/google/siglip-base-patch16-224", "local/microsoft/resnet-50"

# How many, at what size, and by which attack.
RECIPES = [
    (7, 224, Attack(method="m-attack", steps=48, encoders=[SIGLIP])),
    (8, 224, Attack(method="m-attack", steps=48, encoders=[DINO])),
    (3, 224, Attack(method="m-attack", steps=24, encoders=[VIT])),
    (4, 224, Attack(method="m-attack", steps=32, encoders=[RESNET])),
    (3, 224, Attack(method="m-attack", steps=40, encoders=[SIGLIP, DINO])),
    (5, 224, Attack(method="mf-ii", steps=10, encoders=[SIGLIP])),
    (4, 224, Attack(method="mf-ii", steps=10, encoders=[DINO])),
    (2, 224, Attack(method="mf-ii", steps=10, encoders=[VIT])),
    (3, 224, Attack(method="mf-ii", steps=10, encoders=[RESNET])),
    (2, 224, Attack(method="mf-ii", steps=20, encoders=[SIGLIP], budget=128)),
    (3, 224, Attack(method="mf-ii", steps=10, encoders=[DINO], grey=True)),
    (2, 224, Attack(method="mf-ii", steps=10, encoders=[SIGLIP], grey=True)),
    (2, 512, Attack(method="mf-ii", steps=8)),
    (2, 512, Attack(method="mf-ii", steps=8, budget=4)),
    (1, 512, Attack(method="mf-ii", steps=24, budget=8)),
    (2, 512, Attack(method="mf-ii", steps=6, grey=True)),
    (1, 512, Attack(method="mf-ii", steps=12, layers=2)),
    (1, 512, Attack(method="mf-ii", steps=8, layers=4, grey=True, budget=8)),
    (2, 512, Attack(method="m-attack", steps=24, layers=3)),
    (3, 512, Attack(method="adaptive", steps=24, layers=4, evades=False)),
    (2, 512, Attack(method="adaptive", steps=20, evades=False)),
]


class Perturbation(NamedTuple):
    clean: np.ndarray
    change: np.ndarray
    """Height × width × RGB, from −1 to 1."""
    budget: int

    @classmethod
    def between(cls, clean, attacked, budget):
        change = np.asarray(attacked, np.float32) - np.asarray(clean)
        return cls(np.asarray(clean), change / budget, budget)


def perturbations(photos, folder):
    """Finished ones are kept in `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    for number, (count, side, attack) in enumerate(track(RECIPES, "Attacking")):
        for repeat in range(count):
            pair = np.random.default_rng([number, repeat]).choice(photos, 2, replace=False)
            image, target = (load_image(path).resize((side, side)) for path in pair)
            if not (file := folder / f"{number}-{repeat}.png").exists():
                Attacker(attack, Config(vlm=SMOLVLM))(image, target, repeat).save(file)
            yield Perturbation.between(image, load_image(file), attack.budget)
