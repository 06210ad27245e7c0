"""The changes that real attacks make, kept apart so that any photo can wear them."""

from itertools import cycle, islice

import numpy as np

from vald_agent import Config
from vald_agent.evaluation.attacks.methods import Attacker
from vald_agent.evaluation.experiment import Attack
from vald_agent.images.load import load_image

SMOLVLM = "local/HuggingFaceTB/SmolVLM-256M-Instruct"
DINO, VIT = "local/facebook/dinov2-small", "local/google/vit-base-patch16-224"

# How many, at what size, and by which attack.
RECIPES = [
    (2, 512, Attack(method="mf-ii", steps=5)),
    (1, 512, Attack(method="mf-ii", steps=8, budget=4)),
    (1, 512, Attack(method="mf-ii", steps=5, grey=True)),
    (1, 512, Attack(method="mix-attack", steps=4)),
    (1, 512, Attack(method="mf-ii", steps=12, layers=2)),
    (1, 512, Attack(method="mf-ii", steps=8, layers=4, grey=True, budget=8)),
    (1, 512, Attack(method="m-attack", steps=16, layers=2)),
    (6, 224, Attack(method="mf-ii", steps=10, encoders=[DINO])),
    (3, 224, Attack(method="mf-ii", steps=10, encoders=[DINO], grey=True)),
    (4, 224, Attack(method="m-attack", steps=24, encoders=[DINO])),
    (2, 224, Attack(method="mf-ii", steps=8, encoders=[VIT])),
    (2, 224, Attack(method="m-attack", steps=12, encoders=[DINO, VIT])),
]


def perturbations(photos, folder):
    """Each is height × width × RGB, from −1 to 1. Finished ones are kept in `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    supply = cycle(photos)
    for number, (count, side, attack) in enumerate(RECIPES):
        for repeat in range(count):
            file, pair = folder / f"{number}-{repeat}.npy", list(islice(supply, 2))
            if not file.exists():
                image, target = (load_image(path).resize((side, side)) for path in pair)
                attacked = Attacker(attack, Config(vlm=SMOLVLM))(image, target, repeat)
                np.save(file, np.asarray(attacked, np.int16) - np.asarray(image))
            yield np.load(file).astype(np.float32) / attack.budget
