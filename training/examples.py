"""Clean and attacked tiles, as varied as the pictures that people send."""

import string

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont
from scipy.ndimage import gaussian_filter

from vald_agent.images.export import jpeg_copy

SIDE = 128
"""Of a training tile: a quarter of the side of what a model sees."""
FILTERS = [Image.Resampling.LANCZOS, Image.Resampling.BICUBIC, Image.Resampling.BILINEAR]


def example(photos, perturbations, attacked, random):
    """The file's own pixels are made first, and then resized as a model's preprocessing would."""
    perturbation = perturbations[random.integers(len(perturbations))]
    if random.random() < 0.2:
        perturbation = _blotches(random)
    small = len(perturbation) < 512
    # Clean tiles take the same zooms, so that zoom alone says nothing.
    zoom = random.uniform(1.5, 2.5) if small else random.choice([1, 1, random.uniform(0.8, 1.1)])
    if not attacked and random.random() < 0.15:
        zoom = np.exp(random.uniform(-0.7, 1.6))
    stretch = random.choice([1, 1, random.uniform(1, 1.5)])
    size = tuple(random.permutation([round(SIDE / zoom), round(SIDE / zoom / stretch)]).tolist())
    drawn = random.random() < (0.04 if attacked else 0.1)
    image = _drawing(size, random) if drawn else _crop(photos, size, zoom, random)
    if random.random() < 0.05:
        image = image.convert("L").convert("RGB")
    if random.random() < (0.03 if attacked else 0.06 if small else 0.35):
        image = _camera_noise(image, 4 if attacked else 16 / max(zoom, 1), random)
    lowest_quality = 30
    if attacked:
        budget = random.uniform(12, 20) if small else random.choice([4, 4, 4, 8, 12, 16, 16, 24])
        image = _perturbed(image, perturbation, budget, random)
        lowest_quality = 80 if budget >= 12 else None
    elif random.random() < 0.06:
        image = _edited(image, random)
    if lowest_quality and random.random() < 0.25:
        image = jpeg_copy(image, int(random.integers(lowest_quality, 97)))
    return np.asarray(image.resize((SIDE, SIDE), random.choice(FILTERS, p=[0.8, 0.15, 0.05])))


def _crop(photos, size, zoom, random):
    photo = photos[random.integers(len(photos))]
    # At 1 the photo keeps its own JPEG blocks. Thumbnails pack more detail into each pixel.
    shrink = min(
        random.choice([1, 1.25 * max(zoom, 1), random.uniform(1, 3.5)]), min(photo.size) / max(size)
    )
    span = np.multiply(size, shrink)
    corner = np.floor(random.random(2) * np.maximum(photo.size - span, 0))
    box = (*corner, *np.minimum(corner + span, photo.size))
    image = photo.resize(size, random.choice(FILTERS), box)
    channels = random.permutation(3) if random.random() < 0.3 else [0, 1, 2]
    return Image.fromarray(np.asarray(image)[:, :: random.choice([-1, 1]), channels])


def _drawing(size, random):
    def colour(*plain):
        return (
            random.choice(plain) if random.random() < 0.6 else tuple(random.integers(256, size=3))
        )

    scale = random.uniform(1, 2.5)
    image = Image.new(
        "RGB", [round(scale * side) for side in size], colour("white", "ivory", "#222")
    )
    pen = ImageDraw.Draw(image)
    for _ in range(random.integers(30)):
        corners = np.sort(random.random((2, 2)) * image.size, axis=0).ravel().tolist()
        shape = random.choice([pen.line, pen.line, pen.point, pen.rectangle, pen.ellipse])
        shape(corners, colour("black", "grey"))
    height, letters = (
        int(random.integers(7, 26)),
        list(string.ascii_letters + string.digits + " " * 12),
    )
    for top in range(0, image.height if random.random() < 0.75 else 0, round(height * 1.2)):
        line = "".join(random.choice(letters, 2 * image.width // height))
        pen.text((0, top), line, colour("black"), ImageFont.load_default(height))
    return image.resize(size, Image.Resampling.LANCZOS)


def _camera_noise(image, most, random):
    pixels = np.asarray(image, np.float32) * random.choice([1, random.uniform(0.15, 1)])
    noise = random.standard_normal((*pixels.shape[:2], random.choice([1, 3, 3, 3])), np.float32)
    # Demosaicing and film both spread each grain over its neighbours.
    noise = gaussian_filter(noise, random.choice([0, 0, 0, random.uniform(0.3, 0.6)]), axes=(0, 1))
    shot = np.sqrt(pixels / 100 + 0.1) if random.random() < 0.5 else 1
    return _to_image(pixels + noise / noise.std() * shot * random.uniform(1, most))


def _edited(image, random):
    if random.random() < 0.6:
        return image.filter(ImageFilter.UnsharpMask(random.uniform(1, 2), random.integers(50, 200)))
    palette = image.quantize(int(random.integers(16, 257)))
    return image.quantize(palette=palette if random.random() < 0.7 else image.convert("P")).convert(
        "RGB"
    )


def _blotches(random):
    """Long attacks on ensembles leave smooth blotches that press against the budget."""
    noise, width = random.standard_normal((SIDE, SIDE, 3), np.float32), random.uniform(0.6, 1.6)
    noise += random.uniform(0, 3) * noise.mean(axis=2, keepdims=True)
    fine, coarse = (gaussian_filter(noise, width * times, axes=(0, 1)) for times in (1, 2))
    noise = fine - random.random() * coarse
    return (noise / noise.std() * random.uniform(1, 4)).clip(-1, 1)


def _perturbed(image, perturbation, budget, random):
    width, height = image.size
    top, left = random.integers(len(perturbation) - np.array([height, width]))
    turned = np.rot90(perturbation, random.integers(4))
    change = turned[top : top + height, left : left + width] * random.choice([-1, 1])
    if budget >= 12 and random.random() < 0.3:
        change = (change.mean(axis=2, keepdims=True) * random.uniform(1, 3)).clip(-1, 1)
    return _to_image(np.asarray(image) + budget * change)


def _to_image(pixels):
    return Image.fromarray(pixels.round().clip(0, 255).astype(np.uint8))
