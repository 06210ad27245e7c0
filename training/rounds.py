"""What a round of training learns from the last one: its false alarms, and attacks aimed at it."""

from functools import partial

import numpy as np
import torch
from perturbations import SMOLVLM, Perturbation

from examples import SIDE
from vald_agent import Config
from vald_agent.detection.cells import cell_odds
from vald_agent.detection.scales import scales
from vald_agent.evaluation.attacks.adaptive import Routes, adaptive
from vald_agent.evaluation.attacks.budget import Search
from vald_agent.evaluation.attacks.encoders import load_attack_encoder
from vald_agent.evaluation.attacks.evasive import noise_penalty
from vald_agent.images.load import load_image
from vald_agent.models.noise_net import CELL
from vald_agent.parts import Parts

_MOST_PER_SCALE, _DOUBTFUL = 4, -1.5
AIMED, AIMED_STEPS = 5, 30


def false_alarms(net, pool):
    """The clean tiles that look most like an attack."""
    for picture in (picture for kind in pool.kinds for picture in kind):
        for _, pixels in scales(picture):
            if min(pixels.shape[:2]) < SIDE:
                continue
            means = torch.avg_pool1d(cell_odds(net, torch.tensor(pixels)), SIDE // CELL, 3)
            means = torch.avg_pool1d(means.T, SIDE // CELL, 3).T
            for index in means.flatten().argsort(descending=True)[:_MOST_PER_SCALE].tolist():
                row, column = divmod(index, means.shape[1])
                tile = pixels[3 * CELL * row :, 3 * CELL * column :][:SIDE, :SIDE]
                if means[row, column] > _DOUBTFUL and tile.shape[:2] == (SIDE, SIDE):
                    yield tile


def aimed_attacks(net, photos, folder, number):
    """Through the restorer and four layers of an encoder, and past this very network."""
    config = Config(vlm=SMOLVLM)
    for repeat in range(AIMED):
        pair = np.random.default_rng([100 + number, repeat]).choice(photos, 2, replace=False)
        image, target = (load_image(path).resize((512, 512)) for path in pair)
        budget = 16 if repeat else 8
        if not (file := folder / f"aimed-{number}-{repeat}.png").exists():
            adaptive(
                image,
                target=target,
                encoders=[load_attack_encoder(SMOLVLM, config, layers=4)],
                routes=[Routes(Parts(config), None).light],
                penalties=[partial(noise_penalty, net, 0.5)],
                search=Search(budget=budget, steps=AIMED_STEPS, seed=repeat),
            ).save(file)
        yield Perturbation.between(image, load_image(file), budget)
