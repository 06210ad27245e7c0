"""Trains the restorer's denoiser, in about half an hour on two cores.

    python training/train_restorer.py CLEAN_PHOTOS WORK_FOLDER

It writes WORK_FOLDER/restorer.safetensors, and carries on from there if it was stopped.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from crops import Crops, blotches
from muon import Muon
from rich.progress import track
from safetensors.torch import save
from sparring import Sparring

from vald_agent.images.folders import find_pictures
from vald_agent.text_files import replacing, write_whole
from vald_agent.views.denoising import denoise
from vald_agent.views.network import Denoiser
from vald_agent.views.planes import to_pixels, to_planes

PIXEL_STEPS, SPARRING_STEPS = 7000, 2000
BATCH, SIDE = 16, 64
FEATURE_WEIGHT = 30
HELD_OUT = 30
"""The last photos stay unseen, for choosing the strengths."""


def pixel_loss(net, crops, changes, random):
    """`changes` run from −1 to 1. The more noise, the larger the change that it should hide."""
    clean, noise = crops.batch(BATCH, SIDE), torch.empty(BATCH, 1, 1, 1).uniform_(8, 48)
    budgets = (noise * torch.empty_like(noise).uniform_(-0.25, 0.6)).clamp(0, 16)
    restored = to_pixels(
        denoise(to_planes((clean + budgets * changes).clamp(0, 255)), noise, net, random)
    )
    return ((restored - clean).square() + 4).sqrt().mean()


def learning_rate(step):
    """Each of the two stages warms up, holds and decays."""
    sparring = step >= PIXEL_STEPS
    done, steps = (step - PIXEL_STEPS, SPARRING_STEPS) if sparring else (step, PIXEL_STEPS)
    return (0.004 if sparring else 0.012) * min((done + 1) / 50, 1, (1 - done / steps) / 0.7 + 0.02)


def train(photos, folder, last_step):
    checkpoint = folder / "checkpoint.pt"
    state = torch.load(checkpoint) if checkpoint.exists() else {"step": 0}
    torch.manual_seed(state["step"])
    random = np.random.default_rng(state["step"])
    net, crops = Denoiser().to(memory_format=torch.channels_last), Crops(photos, random)
    if "net" in state:
        net.load_state_dict(state["net"])
    weights = Muon([each for each in net.parameters() if each.ndim > 1], lr=0)
    biases = torch.optim.Adam([each for each in net.parameters() if each.ndim == 1])
    sparring = None
    for step in track(range(state["step"], last_step), "Training"):
        weights.param_groups[0]["lr"] = learning_rate(step)
        biases.param_groups[0]["lr"] = learning_rate(step) / 6
        net.zero_grad()
        if step < PIXEL_STEPS:
            pixel_loss(net, crops, blotches(BATCH, SIDE, random), random).backward()
        else:
            sparring = sparring or Sparring(crops, random)
            pixel_loss(net, crops, sparring.changes(BATCH, SIDE), random).backward()
            sparring.round(net, FEATURE_WEIGHT)
        weights.step()
        biases.step()
        if (step + 1) % 100 == 0:
            tensors = {name: each.contiguous() for name, each in net.state_dict().items()}
            write_whole(folder / "restorer.safetensors", save(tensors))
            with replacing(checkpoint) as draft:
                torch.save({"step": step + 1, "net": tensors}, draft)


def main(photo_folder, work_folder, last_step=PIXEL_STEPS + SPARRING_STEPS):
    Path(work_folder).mkdir(parents=True, exist_ok=True)
    photos = list(find_pictures([Path(photo_folder)]))
    train(photos[:-HELD_OUT] or photos, Path(work_folder), int(last_step))


if __name__ == "__main__":
    main(*sys.argv[1:])
