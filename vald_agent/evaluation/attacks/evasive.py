"""An attacker who spends the whole budget on getting past the probe, and none on the views."""

from collections.abc import Iterator, Sequence
from typing import cast

import torch
from numpy.random import Generator
from PIL import Image
from scipy.special import logit
from torch import Tensor

from vald_agent.detection import drift, noise
from vald_agent.detection.early import Probe
from vald_agent.evaluation.attacks.budget import Search, to_image, to_tensor
from vald_agent.evaluation.attacks.encoders import AttackEncoder, fit, patch_grid
from vald_agent.evaluation.attacks.mf_ii import matching
from vald_agent.images.export import jpeg_copy
from vald_agent.models.noise_net import load_noise_net
from vald_agent.models.patch_encoder import LocalPatchEncoder
from vald_agent.parts import Parts

# Room under each threshold for the probe's own draws, and for the attack's last step.
_SAFE_DRIFT, _NOISE_MARGIN = 0.75, 1.5
_DRAWS = 8  # One draw would reach too few patches at each step.


def evasive(
    image: Image.Image,
    *,
    target: Image.Image,
    encoders: Sequence[AttackEncoder],
    defence: Parts,
    search: Search,
) -> Image.Image:
    random = search.random()
    match = matching(target.resize(image.size), encoders)

    def loss(pixels: Tensor) -> Iterator[Tensor]:
        yield from match(pixels)
        yield from probe_penalties(pixels, defence, random)

    return search.minimise(loss, image)


def probe_penalties(pixels: Tensor, defence: Parts, random: Generator) -> Iterator[Tensor]:
    """A term for each of the probe's signals that is near its threshold or over it."""
    if not isinstance(probe := defence.detector, Probe):
        return
    encoder, limits = cast(LocalPatchEncoder, probe.encoder), probe.calibration.limits
    shift = probe_drift(fit(pixels, encoder.preprocessor), encoder, random, _DRAWS)
    if shift > _SAFE_DRIFT * limits[drift.DRIFT].threshold:
        yield shift
    cells = noise_cells(fit(pixels, encoder.preprocessor), random)
    ceiling = logit(limits[noise.NOISE].threshold) - _NOISE_MARGIN
    if noise.log_odds(cells) > ceiling:
        yield (cells - ceiling).relu().mean()


def probe_drift(tile: Tensor, encoder: LocalPatchEncoder, random: Generator, draws: int) -> Tensor:
    # The JPEG copy is held still: an identity gradient there would cancel the original's.
    copies = torch.stack([tile, to_tensor(jpeg_copy(to_image(tile), drift.JPEG_QUALITY))])
    cells = patch_grid(copies, encoder.patch_size)
    grid, shifts = (cells.shape[2], cells.shape[3]), []
    for _ in range(draws):
        places = torch.tensor(drift.draw_places(grid, random))
        patches = cells[:, :, places[:, 0], places[:, 1]].transpose(1, 2)
        shifts.append(drift.shared_shift(encoder.run_layers(patches, places, grid)))
    return torch.stack(shifts).mean().cpu()


def noise_cells(tile: Tensor, random: Generator) -> Tensor:
    seen = noise.redrawn(255 * tile.permute(1, 2, 0), random)
    return load_noise_net().forward(seen.permute(2, 0, 1)[None])[0]
