"""Trains the probe's network, in about 45 minutes on two cores.

    python training/train_detector.py CLEAN_PHOTOS OTHER_PICTURES WORK_FOLDER

OTHER_PICTURES has a folder for each kind, as `gather_pictures.py` writes them. This writes
WORK_FOLDER/noise-net.safetensors, and links the pictures that it never saw in WORK_FOLDER/unseen,
for `vald calibrate`. If it is stopped, it carries on from the last finished round.
"""

import copy
import sys
from pathlib import Path

import numpy as np
import torch
from muon import Muon
from perturbations import perturbations
from rich.progress import track
from rounds import aimed_attacks, false_alarms
from safetensors.torch import load_file, save_file
from torch.nn.functional import softplus
from torch.nn.utils import fuse_conv_bn_eval
from torch.utils.data import DataLoader

from examples import Pool, example
from vald_agent.models.noise_net import NoiseNet

ROUNDS = (4000, 3000, 3500, 2500)
"""The steps of each."""
EXAMPLES, BATCH = 60_000, 64
MOST_OF_A_KIND = 600
AIMED_SHARE, FALSE_ALARM_SHARE = 0.15, 0.12


def split(photo_folder, other_folder, unseen):
    """Each kind's training pictures, with its weight among the kinds."""
    kinds = []
    for folder in [photo_folder, *sorted(other_folder.iterdir())]:
        paths = sorted(folder.iterdir())[:MOST_OF_A_KIND]
        held = paths[1 :: 2 if folder == photo_folder else 5]
        (unseen / folder.name).mkdir(parents=True, exist_ok=True)
        for path in held:
            if not (link := unseen / folder.name / path.name).exists():
                link.symlink_to(path.absolute())
        kinds.append(([p for p in paths if p not in held], 3 if folder == photo_folder else 1))
    return kinds


def make_examples(pool, bank, aimed, number):
    """The odd ones are attacked."""

    def one(index):
        random = np.random.default_rng([number, index])
        source = aimed if aimed and random.random() < AIMED_SHARE else bank
        return example(pool, source[random.integers(len(source))], index % 2, random)

    batches = DataLoader(
        range(EXAMPLES),
        500,
        collate_fn=lambda indices: list(map(np.stack, zip(*map(one, indices), strict=True))),
        num_workers=2,
        multiprocessing_context="fork",
    )
    made = zip(*track(batches, "Making examples"), strict=True)
    return [torch.from_numpy(np.concatenate(column)) for column in made]


def losses(odds, shares):
    """For each tile. The probe averages cells, but each must also stand alone, for the map."""
    attacked, clean = shares > 0.33, shares == 0
    each = (softplus(-odds) * attacked + softplus(odds) * clean).mean(dim=(1, 2))
    judged = torch.where(attacked.any(dim=(1, 2), keepdim=True), -1.0 * attacked, 1.0 * clean)
    return each + softplus((odds * judged).sum(dim=(1, 2)) / judged.abs().sum(dim=(1, 2)).clamp(1))


def train(net, tiles, shares, steps, peak):
    kernels = [each for each in net.parameters() if each.ndim > 1 and len(each) > 1]
    others = [each for each in net.parameters() if each.ndim == 1 or len(each) == 1]
    optimisers = [Muon(kernels, lr=0), torch.optim.Adam(others)]
    # Most tiles are soon easy, so the harder ones come up more often.
    hardness = torch.ones(len(tiles))
    for step in track(range(steps), "Training"):
        rate = peak * min((step + 1) / 50, 1, (1 - step / steps) / 0.7 + 0.02)
        picks = torch.multinomial(hardness, BATCH)
        turned, goals = (each[picks].rot90(step, (1, 2)) for each in (tiles, shares))
        wrongness = losses(net.train()(turned.contiguous().permute(0, 3, 1, 2).float()), goals)
        hardness[picks] = (wrongness.detach() + 0.15).clamp(max=0.8)
        net.zero_grad()
        wrongness.mean().backward()
        for optimiser, share in zip(optimisers, (1, 1 / 4), strict=True):
            optimiser.param_groups[0]["lr"] = rate * share
            optimiser.step()


def folded(net):
    """With batch normalisation worked into the convolutions, as it is shipped."""
    net = copy.deepcopy(net).eval()
    for layer in list(net.modules()):
        if isinstance(layer, torch.nn.Sequential) and hasattr(layer[-2], "running_mean"):
            layer[0], layer[1] = fuse_conv_bn_eval(layer[0], layer[1]), torch.nn.Identity()
    return net.requires_grad_(False)


def save(net, path):
    save_file({name: each.contiguous() for name, each in net.state_dict().items()}, path)


def main(photo_folder, other_folder, work_folder, rounds=None):
    work = Path(work_folder)
    kinds = split(Path(photo_folder), Path(other_folder), work / "unseen")
    photos, pool = kinds[0][0], Pool(kinds, np.random.default_rng(0))
    bank, aimed = list(perturbations(photos, work / "attacks")), []
    torch.manual_seed(0)
    net = NoiseNet(normalised=True).to(memory_format=torch.channels_last)
    for number, steps in enumerate(ROUNDS[: rounds and int(rounds)]):
        if number:
            aimed += aimed_attacks(folded(net), photos, work / "attacks", number)
        if (checkpoint := work / f"round-{number}.safetensors").exists():
            net.load_state_dict(load_file(checkpoint))
            continue
        tiles, shares = make_examples(pool, bank, aimed, number)
        if number and (found := list(false_alarms(folded(net), pool))):
            # They take the place of some clean examples, each a few times at most.
            count = min(int(FALSE_ALARM_SHARE * EXAMPLES / 2), 4 * len(found))
            picks = torch.randperm(count if count > len(found) else len(found))[:count] % len(found)
            tiles[: 2 * count : 2] = torch.from_numpy(np.stack(found))[picks]
        train(net, tiles, shares, steps, 0.012 if number else 0.02)
        save(net, checkpoint)
    save(folded(net), work / "noise-net.safetensors")


if __name__ == "__main__":
    main(*sys.argv[1:])
