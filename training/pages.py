"""Drawn pages, receipts and screens, so that the restorer learns to keep print."""

import string
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from vald_agent.images.export import jpeg_copy

_FOLDER = Path(matplotlib.get_data_path()) / "fonts" / "ttf"
FONTS = sorted(
    str(path)
    for pattern in ("DejaVu*", "STIXGeneral*", "cm[rb]10*", "cmss10*", "cmtt10*")
    for path in _FOLDER.glob(pattern)
    if "Display" not in path.name
)
_ALPHABETS = [string.ascii_lowercase] * 3 + [string.ascii_uppercase, string.digits * 2 + ".,:$-/"]


def page(side, random):
    """Half are sharp, like a screenshot. The rest are squeezed, soft and grainy, like a scan."""
    scanned = random.random() < 0.5
    size = (side * random.uniform(1, 2.5, 2)).astype(int).tolist() if scanned else [side, side]
    paper = _colour(random, random.choice([255, 255, 240, 215, 30]))
    image = Image.new("RGB", size, paper)
    pen = ImageDraw.Draw(image)
    for _ in range(random.integers(3 if scanned else 12)):
        corners = np.sort(random.random((2, 2)) * size, axis=0).ravel().tolist()
        shape = random.choice([pen.line, pen.rectangle, pen.rectangle, pen.ellipse])
        shade = _colour(random, paper[0] + random.normal(0, 50))
        shape(
            corners, **{"fill" if shape == pen.line or random.random() < 0.5 else "outline": shade}
        )
    top = 0
    while top < size[1]:
        height = int(
            random.integers(14, 34) if scanned else random.choice([10, 11, 12, 13, 15, 18, 26])
        )
        contrast = random.choice([255, 200, random.uniform(50, 200)])
        ink = _colour(random, paper[0] + contrast * (1 if paper[0] < 128 else -1))
        font = ImageFont.truetype(random.choice(FONTS), height)
        pen.text((random.integers(-20, side // 3), top), _words(random), ink, font)
        top += round(height * random.uniform(1.1, 2.4))
    if not scanned:
        return image
    image = image.filter(ImageFilter.GaussianBlur(random.uniform(0, 1)))
    image = image.rotate(random.normal(0, 1), Image.Resampling.BICUBIC, fillcolor=paper)
    return jpeg_copy(image, int(random.integers(60, 96))).resize(
        (side, side), Image.Resampling.LANCZOS
    )


def _colour(random, level):
    tint = random.normal(0, random.choice([0, 0, 6, 50]), 3)
    return tuple(np.clip(np.clip(level, 0, 255) + tint, 0, 255).astype(int).tolist())


def _words(random):
    alphabet = list(random.choice(_ALPHABETS))
    lengths = random.integers(1, 9, random.integers(2, 16))
    return " ".join("".join(random.choice(alphabet, length)) for length in lengths)
