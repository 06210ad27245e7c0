"""Clean and attacked tiles, as varied as the pictures that people send.

Both kinds are zoomed, compressed and pasted alike, so that none of that alone says anything.
"""

import numpy as np
from pages import page
from PIL import Image
from scipy.ndimage import gaussian_filter
from wear import faded, noisy, to_image, worn

from vald_agent.images.export import jpeg_copy
from vald_agent.images.load import load_image
from vald_agent.models.noise_net import CELL

SIDE = 96
FILTERS = [Image.Resampling.LANCZOS, Image.Resampling.BICUBIC, Image.Resampling.BILINEAR]
PAGES = 200
_LARGEST = 1400  # Of a side that is kept in memory.
_BOLD = 64  # From this budget on, an attack is visible, and is kept to a band or a patch.


class Pool:
    """Clean pictures by kind, with each kind's share of the examples."""

    def __init__(self, kinds, random):
        self.kinds = [[_loaded(path) for path in paths] for paths, _ in kinds]
        self.kinds.append([page(256, random) for _ in range(PAGES)])
        shares = np.array([*(share for _, share in kinds), 0.5])
        self._shares = shares / shares.sum()

    def crop(self, size, zoom, random):
        kind = self.kinds[random.choice(len(self.kinds), p=self._shares)]
        picture = kind[random.integers(len(kind))]
        # At 1 the picture keeps its own JPEG blocks. Thumbnails pack more detail into each pixel.
        shrink = random.choice([1, 1, 2, max(zoom, 1), random.uniform(1, 4)])
        span = np.multiply(size, min(shrink, min(picture.size) / max(size)))
        corner = np.floor(random.random(2) * np.maximum(picture.size - span, 0))
        box = (*corner, *np.minimum(corner + span, picture.size))
        image = picture.resize(size, random.choice([*FILTERS, Image.Resampling.BOX]), box)
        if random.random() < 0.04:
            return image.convert("L").convert("RGB")
        channels = random.permutation(3) if random.random() < 0.2 else [0, 1, 2]
        return Image.fromarray(np.asarray(image)[:, :: random.choice([-1, 1]), channels])


def example(pool, perturbation, attacked, random):
    """A tile, and the share of each of its cells that was attacked."""
    zoom = random.choice([1, 1, np.exp(random.uniform(-0.4, 0.8))])
    stretch = random.choice([1, 1, 1, random.uniform(1, 1.4)])
    size = tuple(random.permutation([round(SIDE / zoom), round(SIDE / zoom / stretch)]).tolist())
    image, inside = pool.crop(size, zoom, random), np.ones(size[::-1], bool)
    bold = perturbation.budget >= _BOLD or random.random() < 0.07
    if bold or random.random() < 0.3:
        inside = _region(inside.shape, 0.5 if bold else 0.7, random)
    budget = random.uniform(_BOLD, 255) if bold else _budget(perturbation, random)
    share = np.zeros(inside.shape)
    if attacked:
        if random.random() < 0.05:
            image = noisy(image, random, budget / 4 + 1)
        if random.random() < (0.4 if bold else 0.06):
            image = faded(image, random)
        image, share = _perturbed(image, perturbation, budget, inside, random)
    elif random.random() < 0.12:
        image = faded(worn(image, random) if random.random() < 0.4 else image, random)
    elif random.random() < 0.4:
        image = worn(image, random)
        # Honest noise is never kept to a thin band.
        inside |= inside.any(axis=1).mean() < 0.4
    if not inside.all() and not bold and random.random() < 0.4:
        image = Image.composite(image, pool.crop(size, zoom, random), Image.fromarray(inside))
    # A faint attack does not outlive compression, and nothing could learn from its remains.
    lowest = 40 if not attacked else 65 if budget >= 12 else 85 if budget >= 8 else 0
    compressed = lowest and random.random() < 0.5
    quality, early = int(random.integers(lowest, 97)), random.random() < 0.6
    if compressed and early:
        image = jpeg_copy(image, quality)
    image = image.resize((SIDE, SIDE), random.choice(FILTERS, p=[0.45, 0.4, 0.15]))
    if compressed and not early:
        image = jpeg_copy(image, quality)
    shares = Image.fromarray(np.float32(share))
    return np.asarray(image), np.asarray(shares.resize([SIDE // CELL] * 2, Image.Resampling.BOX))


def _loaded(path):
    image = load_image(path)
    left, top = (max(side - _LARGEST, 0) // 32 * 16 for side in image.size)
    return image.crop(
        (left, top, min(left + _LARGEST, image.width), min(top + _LARGEST, image.height))
    )


def _budget(perturbation, random):
    if len(perturbation.change) < 512:
        return random.choice([8, 12, 16, 16, 16, 16, 20, 32])
    return random.choice([perturbation.budget] * 3 + [4, 8, 16])


def _region(shape, tallest, random):
    """A band, or the corner of a larger patch."""
    inside = np.zeros(shape, bool)
    height = round(np.exp(random.uniform(*np.log([0.1, tallest]))) * shape[0])
    top = random.choice([0, random.integers(shape[0] - height)])
    width = random.choice([shape[1], shape[1], round(random.uniform(0.4, 1) * shape[1])])
    inside[top : top + height, :width] = True
    return inside


def _perturbed(image, perturbation, budget, inside, random):
    top, left = random.integers(len(perturbation.change) - np.array(inside.shape))
    part = np.s_[top : top + image.height, left : left + image.width]
    change = perturbation.change[part]
    if random.random() < 0.2:  # An attack fits the photo that it was made on.
        image = perturbation.clean[part]
    else:
        channels = random.permutation(3) if random.random() < 0.5 else [0, 1, 2]
        change = change[..., channels] * random.choice([-1, 1])
        if budget >= 12 and random.random() < 0.22:
            change = (change.mean(axis=2, keepdims=True) * random.uniform(1, 2.5)).clip(-1, 1)
    if budget >= _BOLD and random.random() < 0.6:  # Unbounded, it wanders off into white noise.
        change = random.random() * change / 2 + random.normal(0, 0.45, change.shape)
    elif budget >= 12 and random.random() < 0.3:  # A longer attack is smoother.
        smooth = gaussian_filter(change, random.uniform(0.5, 1.1), axes=(0, 1))
        change = (smooth / (smooth.std() + 1e-6) * random.uniform(0.45, 0.9)).clip(-1, 1)
    attacked = to_image(np.asarray(image) + budget * change * inside[..., None])
    # Where black or white has clipped the change away, there is nothing to find.
    moved = np.abs(np.asarray(attacked, np.float32) - np.asarray(image)).mean(axis=2)
    return attacked, inside * (gaussian_filter(moved, 3) > 1)
