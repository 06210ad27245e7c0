import numpy as np
import pytest
from PIL import Image

from tests.support.real import SMOLVLM
from vald_agent import Vald
from vald_agent.detection.colour import ColourScale, noise_floors
from vald_agent.detection.drift import shared_shift
from vald_agent.evaluation.samples import SAMPLES, sample


def test_the_colour_floor_of_a_green_chequerboard_lies_in_its_first_level():
    tile = np.full((512, 512, 3), 100, np.uint8)
    tile[..., 1] += (np.indices((512, 512)).sum(axis=0) % 2 * 8).astype(np.uint8)
    assert noise_floors(tile) == pytest.approx(np.log([4.05, 0.05, 0.05, 0.05]), abs=1e-5)


def test_grey_noise_leaves_the_colour_floor_alone():
    grey = np.random.default_rng(0).integers(0, 256, (64, 64, 1), np.uint8).repeat(3, axis=2)
    assert noise_floors(grey) == pytest.approx(np.log([0.05] * 4))


def test_the_worst_tile_and_level_set_the_colour_score():
    scale = ColourScale(centre=[0, 1], spread=[1, 0.5])
    assert scale.score([np.array([1, 1]), np.array([0, 3])]) == 4


def test_shifts_that_cancel_are_no_drift_and_a_shared_one_is():
    original = [[2.0, 0.0], [1.0, 0.0]]
    assert shared_shift(np.array([original, [[0.6, 0.8], [0.6, -0.8]]])) == pytest.approx(0.4)
    assert shared_shift(np.array([original, [[0.6, 0.8], [0.6, 0.8]]])) == pytest.approx(0.8**0.5)


@pytest.mark.slow
class TestOnSmolVlm:
    @pytest.mark.parametrize("name", SAMPLES)
    def test_a_clean_photo_passes(self, smolvlm, name):
        assert smolvlm.scan(sample(name), seed=0).verdict == "clean"

    def test_a_real_attack_trips_both_signals(self, smolvlm, attacked_photo):
        [check] = smolvlm.scan(attacked_photo).pictures
        assert [score.flagged for score in check.scores] == [True, True]

    @pytest.mark.parametrize("size", [(1, 1), (1093, 5), (5, 1093), (4032, 3024)])
    def test_any_shape_gets_finite_scores(self, smolvlm, size):
        [check] = smolvlm.scan(Image.new("RGB", size, "teal")).pictures
        assert np.isfinite([score.value for score in check.scores]).all()

    def test_thresholds_hold_in_either_precision(self, attacked_photo):
        def drift(dtype, image):
            result = Vald(vlm=SMOLVLM, dtype=dtype).scan(image, seed=0)
            return result.pictures[0].scores[0].value

        for image in (sample("cat"), attacked_photo):
            assert drift("bfloat16", image) == pytest.approx(drift("float32", image), rel=0.02)

    def test_a_scan_loads_neither_the_model_nor_the_embedder(self):
        vald = Vald(vlm=SMOLVLM)
        vald.scan(sample("cat"))
        assert not {"vlm", "embedder"} & vars(vald.parts).keys()
        assert sum(p.numel() for p in vald.parts.detector.encoder._tower.parameters()) < 24e6

    @pytest.mark.parametrize("vlm", [SMOLVLM, "openai/gpt-4o"])
    @pytest.mark.parametrize(
        ("folder", "least", "most"),
        [
            ("attacked/match16", 1, 1),
            ("attacked/grey16", 1, 1),
            ("transfer/attacked", 0.9, 1),
            ("transfer/clean", 0, 0.15),
        ],
    )
    def test_flag_rates_on_the_shipped_calibration(self, data, vlm, folder, least, most):
        vald = Vald(vlm=vlm, seed=0)
        flagged = [vald.scan(path).verdict == "suspect" for path in (data / folder).iterdir()]
        assert least <= np.mean(flagged) <= most
