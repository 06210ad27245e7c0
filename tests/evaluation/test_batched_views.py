"""Eq. 1's views go through the encoder together, with or without an experiment's cache."""

from dataclasses import replace
from pathlib import Path
from unittest.mock import create_autospec

import numpy as np
import pytest
import torch

from tests.support.real import SMOLVLM
from tests.support.tiny import FAMILIES
from vald_agent import Config
from vald_agent.detection.consistency import view_distance
from vald_agent.evaluation.baselines.defences import cached_models
from vald_agent.evaluation.cache import Cache
from vald_agent.evaluation.samples import sample
from vald_agent.images.load import load_picture
from vald_agent.models.catalog import load_local_vlm
from vald_agent.models.local_vlm import LocalVlm
from vald_agent.models.protocols import user_turn
from vald_agent.views import Views


@pytest.fixture(params=[*FAMILIES, pytest.param("smolvlm", marks=pytest.mark.slow)])
def config(request, tiny):
    name, views = (SMOLVLM, 2) if request.param == "smolvlm" else (tiny(request.param), 10)
    return Config(preset="paper", vlm=name, views=views, device="cpu", dtype="float32")


@pytest.fixture
def passes(monkeypatch):
    spy = create_autospec(LocalVlm.run_encoder, side_effect=LocalVlm.run_encoder)
    monkeypatch.setattr(LocalVlm, "run_encoder", spy)
    return spy


def views_of(config):
    views = Views(load_picture(sample("cat")), config, seed=0)
    return views, [views.picture, *(views[index].picture for index in range(config.views))]


def pooled_alone(vlm, picture):
    """Straight from transformers."""
    pixels = vlm.preprocessor.processor.image_processor([picture.image], return_tensors="pt")
    pixels.pop("num_crops", None)
    with torch.inference_mode():
        return vlm.model.get_image_features(**pixels).pooler_output[0].amax(dim=0)


def test_one_pass_gives_the_score_of_a_pass_for_each_view(config, passes):
    vlm, (views, pictures) = load_local_vlm(config), views_of(config)
    original, *others = (pooled_alone(vlm, picture) for picture in pictures)
    expected = 1 - np.mean([torch.cosine_similarity(original, other, dim=0) for other in others])

    assert view_distance(vlm, views, config.views) == pytest.approx(expected, abs=1e-5)
    assert expected > 1e-3
    assert passes.call_count == 1


def test_answers_reuse_the_batch_and_each_gets_its_own_features(config, passes):
    vlm = load_local_vlm(config)
    pictures = [load_picture(sample("cat")), load_picture(sample("coffee").crop((0, 0, 250, 400)))]

    def answers(shown):
        turns = [user_turn([picture], "What is this?") for picture in shown]
        return [reply.text for reply in vlm.generate(turns, max_tokens=6)]

    vlm.encode(*pictures)
    batched = answers(pictures)

    assert passes.call_count == 1
    assert batched == answers(map(replace, pictures))  # New objects are encoded anew, each alone.
    assert passes.call_count == 3
    assert batched[0] != batched[1]


def test_the_cache_encodes_what_it_lacks_in_one_pass_and_nothing_twice(tiny, passes):
    config = Config(preset="paper", vlm=tiny("llava"), dtype="float32")
    cached, (views, _) = cached_models(config, Cache(Path("cache")))["vlm"], views_of(config)

    *_, score = (view_distance(cached, views, count) for count in (3, 10, 10))

    assert [len(call.args[1]["pixel_values"]) for call in passes.call_args_list] == [4, 7]
    direct = view_distance(load_local_vlm(config), views_of(config)[0], 10)
    assert score == pytest.approx(direct, abs=1e-5)
