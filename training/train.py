"""Trains the probe's noise network, in about ten minutes on two cores.

    python training/train.py CLEAN_PHOTOS WORK_FOLDER

It writes WORK_FOLDER/noise-net.safetensors. It uses every second photo, so that the others meet it
for the first time in `vald calibrate`.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from perturbations import perturbations
from rich.progress import track
from safetensors.torch import save_file
from torch.nn.functional import softplus
from torch.utils.data import DataLoader

from examples import example
from vald_agent.images.load import load_image
from vald_agent.models.noise_net import NoiseNet

EXAMPLES, STEPS, BATCH = 40_000, 4000, 48


def make_examples(paths, work_folder):
    """The odd ones are attacked."""
    photos, bank = list(map(load_image, paths)), list(perturbations(paths, work_folder))

    def batch(numbers):
        return np.stack([example(photos, bank, n % 2, np.random.default_rng(n)) for n in numbers])

    batches = DataLoader(
        range(EXAMPLES), 500, collate_fn=batch, num_workers=2, multiprocessing_context="fork"
    )
    return torch.from_numpy(np.concatenate(list(track(batches, "Making examples"))))


def train(tiles):
    torch.manual_seed(0)
    net = NoiseNet()
    optimiser = torch.optim.AdamW(net.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 8e-3, total_steps=STEPS)
    for step in track(range(STEPS), "Training"):
        picks = torch.randint(len(tiles), [BATCH])
        turned = tiles[picks].rot90(step, (1, 2)).contiguous()
        odds = net(turned.permute(0, 3, 1, 2).float())
        wrongness = odds * (1 - picks % 2 * 2)[:, None, None]
        # The probe averages cells, but each must also stand alone for attacks on a small part.
        loss = softplus(wrongness).mean() + softplus(wrongness.mean(dim=(1, 2))).mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    return net


def main(photo_folder, work_folder):
    tiles = make_examples(sorted(Path(photo_folder).iterdir())[::2], Path(work_folder))
    save_file(train(tiles).state_dict(), Path(work_folder, "noise-net.safetensors"))


if __name__ == "__main__":
    main(*sys.argv[1:])
