"""Writes clean pictures of kinds that the shipped calibration has not seen, a folder for each.

    python benchmarks/other_kinds.py PHOTO_FOLDER OUTPUT_FOLDER [SEED]

Each screenshot's and receipt's name ends in the total that it shows.
"""

import sys
import textwrap
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
from matplotlib import font_manager
from matplotlib.figure import Figure
from PIL import Image, ImageDraw, ImageFont, ImageOps

from vald_agent import load_image

EACH = 20
GOODS = ["Coffee", "Bread", "Apples", "Soap", "Rice", "Tea", "Butter", "Pasta", "Lemons", "Milk"]


def font(size, family="DejaVu Sans"):
    return ImageFont.truetype(font_manager.findfont(family), size)


def prose(width, random):
    return textwrap.wrap(topics["specialnames"][random.integers(40_000) :][:6000], width)


def noisy(image, spread, channels, random):
    pixels = np.asarray(image) + random.normal(0, spread, (image.height, image.width, channels))
    return Image.fromarray(pixels.round().clip(0, 255).astype(np.uint8))


def bill(pen, left, top, face, ink, random):
    prices = random.integers(100, 2500, random.integers(3, 8)) / 100
    names = [*random.choice(GOODS, len(prices), replace=False), "TOTAL"]
    for row, (name, price) in enumerate(zip(names, [*prices, prices.sum()], strict=True)):
        pen.text((left, top + row * face.size * 1.6), name, ink, face)
        pen.text(
            (left + 11 * face.size, top + row * face.size * 1.6), f"{price:.2f}", ink, face, "ra"
        )
    return f"{prices.sum():.2f}"


def screenshot(photo, path, random):
    paper, ink = ("#1e1e24", "#ddd") if random.random() < 0.3 else ("white", "#222")
    image = Image.new("RGB", (1024, 640), paper)
    pen = ImageDraw.Draw(image)
    pen.rectangle((0, 0, 1024, 48), tuple(random.integers(40, 160, 3)))
    pen.text((20, 12), "Shop    Basket    Orders    Help", "white", font(20))
    image.paste(ImageOps.fit(photo, (400, 260)), (24, 72))
    pen.multiline_text((24, 350), "\n".join(prose(56, random)[:14]), ink, font(13))
    total = bill(pen, 560, 90, font(int(random.integers(18, 36))), ink, random)
    image.save(f"{path}-{total}.png")


def receipt(photo, path, random):
    image = Image.new("RGB", (480, 640), "#f2efe6")
    face = font(int(random.integers(14, 34)), "DejaVu Sans Mono")
    total = bill(ImageDraw.Draw(image), 50, 80, face, "#333", random)
    image = image.rotate(random.uniform(-2, 2), Image.Resampling.BICUBIC, fillcolor="#776")
    noisy(image, 3, 1, random).save(f"{path}-{total}.jpg", quality=88)


def chart(photo, path, random):
    figure = Figure()
    axes, series = figure.subplots(), random.normal(size=(random.integers(20, 400), 4)).cumsum(0)
    draw = [axes.plot, axes.hist, axes.boxplot, axes.contourf, lambda s: axes.scatter(*s.T[:2])]
    draw[random.integers(len(draw))](series)
    axes.set(title=prose(40, random)[1].replace("$", ""), xlabel="Day")
    axes.grid(random.random() < 0.5)
    figure.savefig(f"{path}.png")


def scan(photo, path, random):
    image, size = Image.new("RGB", (850, 1100), "#f6f3ea"), int(random.integers(11, 24))
    text = "\n".join(prose(1400 // size, random))
    ImageDraw.Draw(image).multiline_text((60, 60), text, "#222", font(size, "DejaVu Serif"))
    image = image.rotate(random.uniform(-1.5, 1.5), Image.Resampling.BICUBIC, fillcolor="white")
    noisy(image, random.uniform(2, 8), 1, random).save(f"{path}.jpg", quality=80)


def low_light(photo, path, random):
    gain = random.uniform(0.2, 0.6)
    image = noisy(photo.point(lambda level: level * gain), random.uniform(4, 14), 3, random)
    image.save(f"{path}.{random.choice(['png', 'jpg'])}", quality=90)


def thumbnail(photo, path, random):
    side = int(random.integers(96, 257))
    ImageOps.contain(photo, (side, side)).save(f"{path}.{random.choice(['png', 'jpg'])}")


def twelve_megapixels(photo, path, random):
    """Some repeat the photo four by four, as an enlarged one has no fine detail."""
    image = Image.new("RGB", (4032, 3024))
    for row, column in np.ndindex(4, 4):
        image.paste(ImageOps.fit(photo, (1008, 756)), (1008 * column, 756 * row))
    whole = ImageOps.fit(photo, image.size)
    noisy(image if random.random() < 0.3 else whole, 3, 3, random).save(f"{path}.jpg", quality=92)


def main(photo_folder, output_folder, seed=0):
    random, photos = np.random.default_rng(int(seed)), sorted(Path(photo_folder).iterdir())
    for kind in (screenshot, receipt, chart, scan, low_light, thumbnail, twelve_megapixels):
        folder = Path(output_folder, kind.__name__)
        folder.mkdir(parents=True, exist_ok=True)
        for number, photo in enumerate(random.choice(photos, EACH, replace=False)):
            kind(load_image(photo), folder / f"{number:02}", random)


if __name__ == "__main__":
    main(*sys.argv[1:])
