"""What cameras, scanners and editors do to honest pictures, and a detector must put up with."""

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter
from scipy.ndimage import gaussian_filter

from vald_agent.images.export import jpeg_copy

_BAYER = np.array([[0, 8, 2, 10], [12, 4, 14, 6], [3, 11, 1, 9], [15, 7, 13, 5]]) / 16 + 1 / 32


def worn(image, random):
    effect = random.choice(
        [noisy, sharpened, dithered, thresholded, recompressed], p=[0.46, 0.12, 0.18, 0.1, 0.14]
    )
    return effect(image, random)


def noisy(image, random, most=55):
    pixels = np.asarray(image, np.float32) * random.choice([1, 1, random.uniform(0.2, 1)])
    shape, strength = pixels.shape[:2], np.exp(random.uniform(0, np.log(most)))

    def grain(planes, widest):
        noise = random.standard_normal((*shape, planes), np.float32)
        noise = gaussian_filter(noise, random.uniform(0.2, widest), axes=(0, 1))
        return noise / noise.std()

    kind = random.random()
    if kind < 0.35:  # A sensor, or a filter that imitates one.
        noise = grain(random.choice([1, 3, 3]), 0.3)
    elif kind < 0.9:  # Demosaicing and film spread each grain, and its colour furthest.
        colour = grain(3, 2.2)
        colour -= colour.mean(axis=2, keepdims=True)
        noise = (grain(1, 1.2) + random.uniform(0, 1.4) * colour) * min(1, 22 / strength)
    else:  # Dust and dead pixels.
        noise = grain(random.choice([1, 3]), 0.3)
        noise *= 4 * (random.random((*shape, 1)) < random.uniform(0.01, 0.2))
    shot = np.sqrt(pixels / 100 + 0.1) if random.random() < 0.4 else 1
    return to_image(pixels + noise * shot * strength)


def sharpened(image, random):
    if random.random() < 0.5:
        image = noisy(image, random, 6)
    image = ImageEnhance.Color(image).enhance(random.uniform(1, 2))
    return image.filter(ImageFilter.UnsharpMask(random.uniform(1, 3), random.integers(50, 250), 0))


def dithered(image, random):
    """Error diffusion, to the picture's own colours, the web's, or a few pure ones."""
    kind = random.random()
    if kind < 0.2:
        return image.convert("1").convert("RGB")
    if kind < 0.55:
        palette = image.quantize(int(2 ** random.uniform(1.5, 7)), Image.Quantize.FASTOCTREE)
    elif kind < 0.7:
        palette = image.convert("P")
    else:
        palette = Image.new("P", (1, 1))
        pure = 255 * random.integers(2, size=3 * random.integers(2, 9))
        palette.putpalette([0, 0, 0, *pure.tolist()])
    return image.quantize(palette=palette).convert("RGB")


def thresholded(image, random):
    """Ordered dithering, a printer's screen, or a threshold that is drawn for each pixel."""
    pixels = np.asarray(image.convert(random.choice(["L", "RGB"])).convert("RGB")) / 255
    rows, columns = np.indices(pixels.shape[:2])[..., None]
    kind, steps = random.random(), random.choice([1, 1, 1, 2, 3, 7, 15])
    if kind < 0.45:
        screen = _BAYER[rows % 4, columns % 4]
    elif kind < 0.8:
        angles, pitch = random.uniform(0, np.pi, random.choice([1, 3])), random.uniform(0.7, 2)
        along = pitch * (rows * np.cos(angles) + columns * np.sin(angles))
        across = pitch * (rows * np.sin(angles) - columns * np.cos(angles))
        screen = 0.5 + (np.sin(along) + np.sin(across)) / 4
    else:
        screen = random.random((*pixels.shape[:2], random.choice([1, 3])))
        pixels, steps = pixels * (np.arange(3) != random.integers(5)), 1
    return to_image(np.floor(pixels * steps + screen) * 255 / steps)


def faded(image, random):
    """Blank paper, a sky or a dark screen, with only a trace of texture left."""
    pixels = np.asarray(image.convert(random.choice(["L", "RGB"])).convert("RGB"), np.float32)
    trace = (pixels - pixels.mean(axis=(0, 1))) * np.exp(random.uniform(-4.5, -1.5))
    slope = np.linspace(0, random.normal(0, 6), len(pixels))[:, None, None]
    ground = random.choice([250, 240, 30, random.uniform(0, 255)])
    return to_image(ground + random.normal(0, random.choice([0, 4, 40]), 3) + slope + trace)


def recompressed(image, random):
    return jpeg_copy(image, int(random.integers(8, 70)))


def to_image(pixels):
    return Image.fromarray(pixels.round().clip(0, 255).astype(np.uint8))
