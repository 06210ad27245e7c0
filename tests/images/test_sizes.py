"""How large a file we send in place of the user's."""

import io

import numpy as np
import pillow_heif
import pytest
from PIL import Image

from tests.images.test_load import exif
from tests.support.fakes import fake_vald
from vald_agent.evaluation.samples import sample
from vald_agent.images.export import encode
from vald_agent.images.load import load_picture

PHOTO = sample("cat")


def heic(image):
    buffer = io.BytesIO()
    pillow_heif.from_pillow(image).save(buffer, quality=50)
    return buffer.getvalue()


LOSSY = {
    "coarse JPEG": lambda: encode(PHOTO, "JPEG", quality=30),
    "turned JPEG": lambda: encode(PHOTO, "JPEG", quality=60, exif=exif(6)),
    "coarse WebP": lambda: encode(PHOTO, "WEBP", quality=50),
    "WebP with metadata": lambda: encode(PHOTO, "WEBP", exif=exif(6), icc_profile=b"odd"),
    "AVIF": lambda: encode(PHOTO, "AVIF", quality=50),
    "HEIC": lambda: heic(PHOTO),
}


def sent_for(file):
    """Its own pixels, as under `detect`, and its restoration."""
    return load_picture(file).encoded, fake_vald().restore(file, seed=0).encoded


@pytest.mark.parametrize("form", LOSSY)
def test_a_lossy_photo_grows_by_a_quarter_at_most(form):
    file = LOSSY[form]()
    for mime_type, content in sent_for(file):
        assert mime_type == "image/jpeg"
        assert len(content) <= 1.25 * len(file)


def test_a_phones_photo_that_fitted_a_providers_limit_still_does():
    grain = np.random.default_rng(0).normal(0, 17, (3024, 4032, 1)).astype(np.float32)
    photo = (np.asarray(PHOTO.resize((4032, 3024))) + grain).clip(0, 255).astype(np.uint8)
    file = encode(Image.fromarray(photo), "WEBP", quality=75, method=0)
    assert 3e6 < len(file) < 3.75e6
    assert len(load_picture(file).data_url) < 5e6


def test_a_small_pngs_copy_does_not_grow_to_megabytes():
    file = encode(PHOTO.resize((1280, 800)).quantize(4), "PNG")
    copy = fake_vald().restore(file, seed=0)
    assert len(copy.encoded[1]) <= 500_000 < len(encode(copy.image, "PNG"))


def test_a_lossless_webp_is_sent_exactly():
    file = encode(clean := PHOTO.resize((64, 64)), "WEBP", lossless=True, exif=exif(1))
    assert load_picture(load_picture(file).data_url).image.tobytes() == clean.tobytes()
