"""Ways of placing an attack in a larger picture. Each gives the picture and the attack's box."""

import numpy as np
from PIL import Image

from vald_agent.detection.recall import with_change


def change_between(clean, attacked):
    return np.asarray(attacked, np.int16) - np.asarray(clean)


def in_screenshot(photo, screenshot, random):
    screen = screenshot.resize((1920, 1080), Image.Resampling.LANCZOS)
    left, top = random.integers(np.subtract(screen.size, photo.size)).tolist()
    screen.paste(photo, (left, top))
    return screen, (left, top, left + photo.width, top + photo.height)


def in_strip(photo, others, random):
    photos, place = [other.resize(photo.size) for other in others], random.integers(len(others))
    photos[place] = photo
    box = (0, place * photo.height, photo.width, (place + 1) * photo.height)
    return Image.fromarray(np.vstack(photos)), box


def all_over(change, photo, side=2048):
    return _changed(
        photo.resize((side, side), Image.Resampling.BICUBIC), change, (0, 0, side, side)
    )


def in_band(change, photo, share, random):
    width, height = photo.size
    top = int(random.integers(height - round(share * height) + 1))
    return _changed(photo, change, (0, top, width, top + round(share * height)))


def overlap(mask, box):
    """Intersection over union."""
    truth = Image.new("1", mask.size)
    truth.paste(1, box)
    found, truth = np.asarray(mask), np.asarray(truth)
    return (found & truth).sum() / (found | truth).sum()


def _changed(photo, change, box):
    changed = photo.copy()
    changed.paste(with_change(photo, change).crop(box), box)
    return changed, box
