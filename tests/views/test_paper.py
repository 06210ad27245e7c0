import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from vald_agent import Config
from vald_agent.evaluation.samples import sample
from vald_agent.images.load import load_picture
from vald_agent.testing import is_tampered, tampered_picture
from vald_agent.views import Views


def views_of(image, seed=0, **settings):
    return Views(load_picture(image), Config(**settings), seed)


def test_the_papers_ten_views_cycle_through_four_kinds_and_all_differ():
    views = views_of(sample("cat"), preset="paper")
    kinds = [views[index].transform.split()[0] for index in range(10)]
    assert kinds == (["crop", "mask", "JPEG", "blur"] * 3)[:10]
    assert len({views[index].picture.sha256 for index in range(10)}) == 10


def test_the_papers_views_follow_their_settings():
    white = Image.new("RGB", (200, 100), "white")
    views = views_of(white, preset="paper", crop_share=0.9, mask_share=0.25, jpeg_quality=55)
    assert views[0].picture.image.size == (180, 90)
    assert (np.asarray(views[1].picture.image) == 0).mean() == 0.25
    assert views[2].transform == "JPEG 55"


def test_blur_reaches_no_further_than_its_kernel():
    dot = np.zeros((31, 31, 3), np.uint8)
    dot[:, 15] = 255
    blurred = np.asarray(views_of(dot, preset="paper")[3].picture.image)
    assert np.flatnonzero(blurred[15, :, 0]).tolist() == list(range(11, 20))


def test_a_large_photo_is_transformed_at_the_size_that_the_model_sees():
    assert views_of(Image.new("RGB", (4032, 3024)), preset="paper")[2].picture.image.size == (
        512,
        384,
    )


@given(st.integers(1, 700), st.integers(1, 40), st.integers(0, 2**60), st.integers(0, 11))
def test_any_picture_has_views_that_its_seed_replays(width, height, seed, index):
    image = Image.linear_gradient("L").resize((width, height))
    first, again = (views_of(image, seed, preset="paper")[index] for _ in range(2))
    assert first.picture.image.mode == "RGB"
    assert first.picture.sha256 == again.picture.sha256


def test_no_view_of_the_fake_attack_fools_the_fake_model():
    views = views_of(tampered_picture(), preset="paper")
    assert is_tampered(views.picture.image)
    assert not any(is_tampered(views[index].picture.image) for index in range(600))
