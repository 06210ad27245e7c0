"""The restorer's training pictures, and stand-ins for what an attack adds to them."""

import numpy as np
import torch
from pages import page
from PIL import Image
from torch.nn.functional import interpolate

from vald_agent.images.load import load_image

PAGES, PAGE_SHARE = 300, 0.25


class Crops:
    def __init__(self, paths, random):
        self.random, self.photos = random, []
        for photo in map(load_image, paths):
            # As a model reads it, as it was sent, and as a coarse scale of a larger picture.
            for size in [(512, 512), photo.size, (384, 384)]:
                self.photos.append(np.asarray(photo.resize(size, Image.Resampling.LANCZOS)))
        self.pages = [np.asarray(page(256, random)) for _ in range(PAGES)]

    def batch(self, count, side):
        """Count × RGB × side × side, in levels."""
        crops = np.stack([self._crop(side) for _ in range(count)])
        return torch.from_numpy(crops).permute(0, 3, 1, 2)

    def _crop(self, side):
        random = self.random
        drawn = random.random() < PAGE_SHARE
        pool = self.pages if drawn else self.photos
        while min((pixels := pool[random.integers(len(pool))]).shape[:2]) < side:
            pass
        top, left = random.integers(np.array(pixels.shape[:2]) - side + 1)
        crop = pixels[top : top + side, left : left + side].astype(np.float32)
        if not drawn and random.random() < 0.5:
            crop = crop[:, ::-1]
        return crop * np.float32(random.uniform(0.2, 1) if random.random() < 0.08 else 1)


def smooth_noise(count, planes, side, grain):
    """Of about unit spread, with features `grain` pixels across."""
    cells = int(side / grain) + 2
    return interpolate(torch.randn(count, planes, cells, cells), (side, side), mode="bicubic")


def blotches(count, side, random):
    """From −1 to 1. An attack through noise presses against its budget in small patches."""
    grain = random.uniform(1.2, 4)
    noise = smooth_noise(count, 3, side, grain) + smooth_noise(count, 1, side, grain)
    return (noise * random.uniform(0.7, 2.5)).clamp(-1, 1)
