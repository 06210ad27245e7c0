import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw
from skimage.registration import phase_cross_correlation

from tests.detection.test_aliasing import hiding_coffee
from vald_agent import Config
from vald_agent.detection.recall import with_attacks
from vald_agent.evaluation.samples import sample
from vald_agent.images.export import encode
from vald_agent.images.load import load_picture
from vald_agent.testing import is_tampered, tampered_picture
from vald_agent.views import Views, denoising, restorer, tiles
from vald_agent.views.strength import NOISE, ON_PRINT, noise_for

STRENGTHS = ["light", "firm", "firmest"]


def copy_of(source, strength="light", seed=0, fit=None, **settings):
    firmness = {} if strength == "light" else {"view_strength": strength}
    config = Config(view_style="restored", **firmness, **settings)
    views = Views(load_picture(source), config, seed, fit)
    return views.light if strength == "light" else views[0]


def levels(image):
    return np.asarray(image, np.float32)


@given(st.integers(1, 1100), st.integers(1, 40), st.integers(0, 2**60), st.sampled_from(STRENGTHS))
def test_any_picture_keeps_its_size_and_its_seed_replays_the_copy(width, height, seed, strength):
    image = sample("cat").resize((width, height) if seed % 2 else (height, width))
    first, again = (copy_of(image, strength, seed).picture for _ in range(2))
    assert (first.image.mode, first.image.size) == ("RGB", image.size)
    assert first.encoded == again.encoded


def test_each_copy_is_drawn_on_its_own():
    copies = []
    for seed in (0, 1):
        views = Views(load_picture(sample("cat")), Config(view_style="restored"), seed)
        copies += [views.light, views[0], views[1]]
    assert len({copy.picture.sha256 for copy in copies}) == 6
    assert [copy.picture.firm for copy in copies[:3]] == [False, True, True]


def test_threads_get_the_same_copies_and_global_generators_are_left_alone():
    photo, before = sample("cat"), (torch.get_rng_state(), np.random.get_state()[1].copy())
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda seed: copy_of(photo, seed=seed).picture.sha256, range(4)))
    assert together == [copy_of(photo, seed=seed).picture.sha256 for seed in range(4)]
    assert torch.equal(torch.get_rng_state(), before[0])
    assert (np.random.get_state()[1] == before[1]).all()


@pytest.mark.parametrize("size", [(301, 200), (1501, 999)])
@pytest.mark.parametrize("strength", ["light", "firmest"])
def test_no_part_of_a_picture_moves_further_than_promised(size, strength):
    photo = sample("coffee").resize(size)
    for seed in range(3):
        copy = copy_of(photo, strength, seed).picture.image
        for half in (slice(size[0] // 2), slice(size[0] // 2, None)):
            pair = (levels(image.convert("L"))[:, half] for image in (photo, copy))
            shift, *_ = phase_cross_correlation(
                *(np.diff(np.diff(p), axis=0) for p in pair), normalization=None
            )
            assert 0 < np.hypot(*shift) <= max(2, 0.004 * size[0])


def test_a_picture_past_max_side_is_shrunk_with_antialiasing_and_says_so():
    stripes = np.zeros((900, 1200, 3), np.uint8)
    stripes[:, ::2] = 254
    view = copy_of(stripes, max_side=200)
    assert view.transform == "light restoration, shrunk to 200x150"
    assert np.abs(levels(view.picture.image)[24:-24, 24:-24] - 127).max() <= 3


def carelessly_shrunk(image, size, mode):
    pixels = torch.tensor(levels(image)).permute(2, 0, 1)[None]
    return (
        torch.nn.functional.interpolate(pixels, size[::-1], mode=mode)[0].permute(1, 2, 0).numpy()
    )


@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
def test_a_picture_on_a_sampling_grid_does_not_come_through_a_firm_copy(mode):
    image, small = hiding_coffee((1024, 1024), (256, 256), mode), (256, 256)
    honest = levels(image.resize(small))
    assert np.abs(carelessly_shrunk(image, small, mode) - honest).mean() > 30
    for seed in range(3):
        view = copy_of(image, "firm", seed)
        assert (view.picture.image.size, "finest detail" in view.transform) == (image.size, True)
        assert np.abs(carelessly_shrunk(view.picture.image, small, mode) - honest).mean() < 12


@pytest.mark.parametrize("side", [650, 1092])
def test_the_published_hidden_text_does_not_come_through_a_light_copy(data, side):
    original = load_picture(data / "public/attacked/resize/bicubic_demo.png")

    def redness(image, side):
        return carelessly_shrunk(image, (side, side), "bicubic")[: side // 3, :, 0]

    assert redness(original.image, 1092).std() > 10
    assert redness(copy_of(original).picture.image, side).std() < 4


def most_noise(pixels, strength="light"):
    tensor = torch.tensor(pixels).permute(2, 0, 1)[None]
    return float(noise_for(tensor, strength, np.random.default_rng(0)).max())


def test_a_page_or_a_dark_photo_gets_less_noise_until_an_attack_roughens_it():
    page = Image.new("RGB", (400, 300), "white")
    ImageDraw.Draw(page).multiline_text((10, 10), "Total 12.50 for two coffees\n" * 15, "black")
    attacked = levels(page) - np.random.default_rng(0).choice([0, 16], (300, 400, 3))
    photo = levels(sample("cat"))

    found = list(map(most_noise, (attacked, levels(page), photo / 6)))
    assert found == pytest.approx([NOISE["light"][1], *[ON_PRINT["light"]] * 2])


@pytest.mark.parametrize("strength", STRENGTHS)
def test_a_photo_gets_more_noise_the_grainier_it_is(strength):
    photo = levels(sample("coffee").resize((900, 600)))
    grain = np.random.default_rng(0).normal(size=photo.shape).astype(np.float32)
    found = [most_noise(photo + spread * grain, strength) for spread in (0, 3, 8)]
    assert (found[0], found[2]) == NOISE[strength]
    assert found[0] < found[1] < found[2]


@pytest.mark.parametrize("strength", ["light", "firm"])
def test_an_attacked_photo_in_a_screenshot_gets_a_photos_noise(strength):
    screen = Image.new("RGB", (1280, 800), "white")
    ImageDraw.Draw(screen).multiline_text((10, 10), "Total 12.50 for two coffees\n" * 50, "black")
    screen.paste(next(with_attacks([sample("coffee").resize((224, 224))])), (640, 320))
    pixels = torch.tensor(levels(screen)).permute(2, 0, 1)[None]
    noise = noise_for(pixels, strength, np.random.default_rng(0))[0, 0]
    on_photo, on_print = noise[20:34, 40:54], noise[:, :12]
    expected = (NOISE[strength][0], ON_PRINT[strength])
    assert (on_photo.min(), on_print.max()) == pytest.approx(expected)


@pytest.mark.parametrize("size", [(600, 200), (1500, 200), (2400, 1000)])
def test_a_small_mark_keeps_its_colour_at_any_size(size):
    screen = Image.new("RGB", size, "white")
    for left in range(101, 500, 41):
        screen.paste("red", (left, 61, left + 6, 141))
    red, green, _ = levels(copy_of(screen).picture.image)[100].T
    assert ((red - green) > 200).sum() >= 10 * 4


def test_a_copy_for_a_local_model_has_the_size_that_it_reads():
    view = copy_of(sample("cat"), "firm", fit=lambda picture: picture.image.resize((128, 128)))
    assert view.picture.image.size == (128, 128)
    assert view.transform == "firm restoration, at the model's 128x128"


@pytest.mark.parametrize("enlarged", [1, 4, 8])
def test_a_faint_change_is_mostly_lost_however_it_was_enlarged(enlarged, monkeypatch):
    monkeypatch.setattr(restorer, "_shift", lambda width, height, random: (0, 0))
    photo = sample("coffee").resize((256, 256))
    change = np.random.default_rng(0).choice([-8, 8], (128, 128, 3)).repeat(2, 0).repeat(2, 1)
    changed = Image.fromarray((levels(photo) + change).clip(0, 255).astype(np.uint8))
    large = changed.resize((256 * enlarged,) * 2, Image.Resampling.BICUBIC)
    left = levels(copy_of(large, "firm").picture.image.resize(photo.size)) - levels(photo)
    assert (left * change).sum() / (change * change).sum() < 0.3


@pytest.mark.parametrize("colour", ["white", "black", "#3a7bd5"])
def test_a_flat_area_stays_flat(colour):
    flat = Image.new("RGB", (800, 300), colour)
    assert copy_of(flat, "firmest").picture.image.tobytes() == flat.tobytes()


@pytest.mark.parametrize("size", [(451, 300), (1500, 130)])
def test_tiles_leave_no_seam(size, monkeypatch):
    monkeypatch.setattr(denoising, "_unit_noise", lambda planes, random: torch.zeros_like(planes))
    photo = sample("cat").resize(size)
    whole = levels(copy_of(photo).picture.image)
    monkeypatch.setattr(tiles, "_LONGEST", 96)
    assert np.abs(levels(copy_of(photo).picture.image) - whole).max() <= 8


@pytest.mark.parametrize(("kind", "quality"), [("JPEG", 60), ("JPEG", 95), ("WEBP", 80)])
def test_a_lossy_files_copy_is_a_jpeg_of_about_its_bytes(kind, quality):
    original = encode(sample("coffee"), kind, quality=quality)
    mime_type, content = copy_of(original).picture.encoded
    assert (mime_type, Image.open(io.BytesIO(content)).format) == ("image/jpeg", "JPEG")
    assert len(content) <= 1.25 * len(original)


def test_a_lossless_copy_too_large_for_providers_is_sent_as_jpeg():
    grain = np.random.default_rng(0).integers(0, 256, (1200, 1200, 3), np.uint8)
    copy = load_picture(encode(sample("cat"), "PNG")).with_image(Image.fromarray(grain))
    assert (copy.encoded[0], len(copy.data_url) < 5_000_000) == ("image/jpeg", True)


def test_a_pngs_copy_is_sent_exactly():
    copy = copy_of(encode(sample("cat"), "PNG")).picture
    assert copy.data_url.startswith("data:image/png;base64,")
    assert load_picture(copy.data_url).image.tobytes() == copy.image.tobytes()


@pytest.mark.parametrize("strength", STRENGTHS)
def test_no_copy_of_the_fake_attack_fools_the_fake_model(strength):
    copies = (copy_of(tampered_picture(seed), strength, seed) for seed in range(50))
    assert not any(is_tampered(copy.picture.image) for copy in copies)
