import numpy as np
import pytest
from PIL import Image

from tests.support.real import SMOLVLM
from vald_agent import Vald
from vald_agent.detection.drift import shared_shift
from vald_agent.detection.noise import attack_noise, log_odds
from vald_agent.evaluation.samples import SAMPLES, sample


@pytest.mark.parametrize("corner", [(0, 0), (3, 8), (9, 9)])
def test_a_quarter_of_the_cells_sets_the_score_wherever_it_lies(corner):
    cells = np.full((16, 16), -5.0)
    cells[corner[0] : corner[0] + 7, corner[1] : corner[1] + 7] = 6
    assert log_odds(cells) == pytest.approx(4.5)


def test_an_even_picture_scores_its_mean():
    assert log_odds(np.full((16, 3), 2.0)) == 2
    assert log_odds(np.full((1, 1), -1.0)) == -1


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize("spread", [0, 4, 8])
def test_sensor_noise_is_not_taken_for_an_attack(name, spread):
    random = np.random.default_rng(0)
    pixels = np.asarray(sample(name).resize((512, 512))) + random.normal(0, spread, (512, 512, 3))
    assert attack_noise(pixels.clip(0, 255).astype(np.uint8), random) < 0.5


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

    def test_an_attack_on_a_quarter_of_the_picture_is_flagged(self, smolvlm, attacked_photo):
        photo = sample("coffee").resize((512, 512))
        photo.paste(attacked_photo.crop((100, 180, 356, 436)), (100, 180))
        assert smolvlm.scan(photo, seed=0).verdict == "suspect"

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
            ("attacked/match4", 1, 1),
            ("transfer/attacked", 0.95, 1),
            ("transfer/clean", 0, 0.1),
        ],
    )
    def test_flag_rates_on_the_shipped_calibration(self, data, vlm, folder, least, most):
        vald = Vald(vlm=vlm, seed=0)
        flagged = [vald.scan(path).verdict == "suspect" for path in (data / folder).iterdir()]
        assert least <= np.mean(flagged) <= most
