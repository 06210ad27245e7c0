"""Attacks through the restorer and a model's encoder, which go on while the restorer learns.

One backward pass serves both sides (Shafahi et al. 2019): the restorer keeps the encoder's
features near those of the clean crop, and the attack pushes them away.
"""

from dataclasses import dataclass

import torch
from crops import blotches
from perturbations import SMOLVLM
from torch import Tensor

from vald_agent.config import Config
from vald_agent.evaluation.attacks.patch_encoder import load_patch_encoder
from vald_agent.views.denoising import denoise
from vald_agent.views.planes import to_pixels, to_planes

LAYERS, SIDE, GRID = 4, 96, 32
POOL, BATCH = 96, 8
BUDGETS = (0, 0, 4, 8, 8, 8, 16, 16)
STEPS = 16
"""Of each attack. A clean crop has nothing to gain from as many, and leaves sooner."""


@dataclass
class Bout:
    clean: Tensor
    features: Tensor
    change: Tensor
    """From −1 to 1."""
    velocity: Tensor
    budget: int
    noise: float
    steps_left: int


class Sparring:
    def __init__(self, crops, random):
        self._crops, self._random = crops, random
        config = Config(dtype="float32", device="cpu")
        self._encoder = load_patch_encoder(SMOLVLM, LAYERS, config)
        self._pool = [self._bout(slot) for slot in range(POOL)]
        for bout in self._pool:  # So that the attacks do not all end together.
            bout.steps_left = random.integers(bout.steps_left) + 1

    def round(self, net, weight):
        """Adds to the network's gradients, and takes one step of a few attacks."""
        slots = self._random.integers(POOL // BATCH, size=BATCH) * BATCH + range(BATCH)
        bouts = [self._pool[slot] for slot in slots]
        attacked = torch.stack([bout.clean + bout.budget * bout.change for bout in bouts])
        attacked = attacked.clamp(0, 255).requires_grad_()
        noise = torch.tensor([bout.noise for bout in bouts])[:, None, None, None]
        restored = to_pixels(denoise(to_planes(attacked), noise, net, self._random))
        features = self._features(restored.clamp(0, 255))
        goals = torch.stack([bout.features for bout in bouts])
        distance = 1 - torch.cosine_similarity(features, goals, dim=-1).mean()
        (weight * distance).backward()
        for slot, bout, gradient in zip(slots, bouts, attacked.grad, strict=True):
            bout.velocity = 0.8 * bout.velocity + gradient / (gradient.abs().mean() + 1e-20)
            bout.change = (bout.change + bout.velocity.sign() / 3).clamp(-1, 1)
            bout.steps_left -= 1
            if not bout.steps_left:
                self._pool[slot] = self._bout(slot)

    def changes(self, count, side):
        """The attacks so far, for other crops to wear."""
        attacks = [bout.change for bout in self._pool if bout.budget]
        top, left = self._random.integers(SIDE - side, size=2)
        chosen = torch.stack([attacks[n] for n in self._random.integers(len(attacks), size=count)])
        return chosen[..., top : top + side, left : left + side]

    def _bout(self, slot):
        clean, budget = self._crops.batch(1, SIDE), BUDGETS[slot % BATCH]
        change = blotches(1, SIDE, self._random)[0] / 3
        noise, steps = self._random.uniform(12, 44), STEPS if budget else 3
        features = self._features(clean)[0]
        return Bout(clean[0], features, change, torch.zeros_like(change), budget, noise, steps)

    def _features(self, levels):
        size = self._encoder.patch_size
        cells = (levels / 255).unfold(2, size, size).unfold(3, size, size)
        count = torch.arange(cells.shape[2])
        places = torch.cartesian_prod(count, count) + (GRID - len(count)) // 2
        patches = cells.flatten(2, 3).transpose(1, 2)
        tokens = self._encoder.run_layers(patches, places, (GRID, GRID))
        return tokens - tokens.mean(dim=-1, keepdim=True)
