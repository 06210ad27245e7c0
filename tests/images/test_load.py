import base64
import contextlib
import io
import struct
import zlib

import numpy as np
import pillow_heif
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageCms, ImageOps

from vald_agent import ImageError, load_image
from vald_agent.evaluation.samples import sample
from vald_agent.images.export import encode
from vald_agent.images.load import load_picture

PHOTO = sample("cat").resize((90, 60))
PNG = encode(PHOTO, "PNG")
B64 = base64.b64encode(PNG).decode()
FORMATS = ["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "JPEG2000", "PPM"]


def difference(first, second):
    assert (first.mode, first.size) == ("RGB", second.size)
    return np.abs(np.asarray(first, float) - np.asarray(second.convert("RGB"))).mean()


def exif(orientation):
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = orientation
    return tags.tobytes()


def png_chunk(name, body):
    return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))


@pytest.mark.parametrize("kind", FORMATS)
def test_a_file_is_read_by_its_content_not_its_name(tmp_path, kind):
    (tmp_path / "Été (1).JPG").write_bytes(encode(PHOTO, kind))
    assert difference(load_image("Été (1).JPG"), PHOTO) < 6


def test_heic_is_read():
    buffer = io.BytesIO()
    pillow_heif.from_pillow(PHOTO).save(buffer, quality=90)
    assert difference(load_image(buffer), PHOTO) < 6


@pytest.mark.parametrize(
    "source",
    [
        PNG,
        io.BytesIO(PNG),
        PHOTO,
        np.asarray(PHOTO),
        np.asarray(PHOTO) / 255,
        np.asarray(PHOTO).astype(np.uint16) * 257,
        B64,
        f"data:image/jpeg;base64,{B64.rstrip('=')}",
        f"data:image/png;base64,{base64.encodebytes(PNG).decode()}",
        base64.urlsafe_b64encode(PNG).decode(),
    ],
    ids=lambda source: type(source).__name__,
)
def test_every_kind_of_source_gives_the_same_pixels(source):
    assert difference(load_image(source), PHOTO) == 0


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_the_picture_is_turned_upright_once(kind, orientation):
    reference = Image.open(io.BytesIO(encode(PHOTO, "PNG", exif=exif(orientation))))
    content = encode(PHOTO, kind, exif=exif(orientation))
    assert difference(load_image(content), ImageOps.exif_transpose(reference)) < 6


@pytest.mark.parametrize("metadata", [{"exif": b"Exif\0\0junk"}, {"icc_profile": b"junk"}])
def test_damaged_metadata_is_ignored(metadata):
    assert difference(load_image(encode(PHOTO, "JPEG", quality=95, **metadata)), PHOTO) < 3


@pytest.mark.parametrize("mode", ["RGBA", "LA"])
def test_transparency_is_shown_over_white(mode):
    image = Image.new(mode, (3, 1))
    image.putalpha(Image.frombytes("L", (3, 1), bytes([0, 128, 255])))
    assert np.asarray(load_image(encode(image, "PNG")))[0, :, 0].tolist() == [255, 127, 0]


def test_sixteen_bits_are_scaled_not_clipped():
    deep = Image.fromarray(np.array([[0, 32896, 65535]], np.uint16))
    assert np.asarray(load_image(encode(deep, "PNG")))[0, :, 0].tolist() == [0, 128, 255]


def test_an_embedded_profile_is_applied():
    # Swapping the names of two primaries makes a profile in which stored red shows as blue.
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = profile.replace(b"rXYZ", b"tmp!").replace(b"bXYZ", b"rXYZ").replace(b"tmp!", b"bXYZ")
    swapped = swapped.replace("sRGB".encode("utf-16-be"), "Swap".encode("utf-16-be"))
    content = encode(Image.new("RGB", (2, 2), "red"), "PNG", icc_profile=swapped)
    assert difference(load_image(content), Image.new("RGB", (2, 2), "blue")) < 1


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"Notes, not a picture.", "is not a picture"),
        (encode(PHOTO, "PDF"), "is not a picture"),
        (encode(PHOTO, "JPEG")[:900], "cut off"),
        (PNG[:-400], "cut off"),
        (
            PNG[:8]
            + png_chunk(b"IHDR", struct.pack(">IIBBBBB", 30000, 30000, 1, 0, 0, 0, 0))
            + png_chunk(b"IDAT", b""),
            "900 megapixels",
        ),
    ],
    ids=range(6),
)
def test_a_refusal_names_the_file_and_the_cause(tmp_path, content, cause):
    (tmp_path / "upload.png").write_bytes(content)
    with pytest.raises(ImageError, match=rf"upload\.png.*{cause}"):
        load_image("upload.png")


def test_our_limit_applies_and_the_hosts_is_left_alone(monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert load_image(PNG).size == PHOTO.size
    assert Image.MAX_IMAGE_PIXELS == 100
    with pytest.raises(ImageError, match="max_bytes"):
        load_image(io.BytesIO(PNG), max_bytes=100)


@pytest.mark.parametrize(
    "content",
    [
        encode(PHOTO, "JPEG", comment=b"SECRET", exif=exif(1) + b"SECRET") + b"SECRET",
        encode(PHOTO, "JPEG", progressive=True, xmp=b"SECRET"),
        encode(PHOTO, "MPO", save_all=True, append_images=[ImageOps.invert(PHOTO)]),
        encode(PHOTO, "PNG", save_all=True, append_images=[ImageOps.invert(PHOTO)]),
        encode(PHOTO, "GIF", save_all=True, append_images=[ImageOps.invert(PHOTO)]),
        encode(Image.merge("RGBA", (*PHOTO.split(), Image.new("L", PHOTO.size))), "PNG"),
        PNG[:33] + png_chunk(b"tEXt", b"note\0SECRET") + PNG[33:] + b"SECRET",
    ],
    ids=range(7),
)
def test_a_hosted_model_gets_the_checked_pixels_and_nothing_else(content):
    picture = load_picture(content)
    sent = base64.b64decode(picture.data_url.partition(",")[2])
    received = Image.open(io.BytesIO(sent))
    assert b"SECRET" not in sent
    assert (received.mode, getattr(received, "n_frames", 1)) == ("RGB", 1)
    assert difference(picture.image, received) == 0


@given(st.sampled_from(FORMATS), st.lists(st.tuples(st.integers(0, 400), st.integers(0, 255))))
@pytest.mark.filterwarnings("ignore")
def test_a_corrupted_file_is_a_picture_or_an_image_error(kind, damage):
    content = bytearray(encode(PHOTO, kind))
    for at, value in damage:
        content[at] = value
    with contextlib.suppress(ImageError):
        assert load_image(content, max_pixels=10**6).mode == "RGB"
