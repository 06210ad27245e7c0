"""One contract for every attack, on every kind of encoder."""

from copy import deepcopy
from typing import get_args

import numpy as np
import pytest
import torch
import transformers as hf
from PIL import Image

from tests.support.tiny import FAMILIES
from vald_agent import Config, Vald
from vald_agent.detection.recall import with_attacks
from vald_agent.evaluation.attacks.adaptive import Routes, through_paper_view
from vald_agent.evaluation.attacks.budget import Search, to_image, to_tensor
from vald_agent.evaluation.attacks.encoders import feature_distance, load_attack_encoder
from vald_agent.evaluation.attacks.evasive import probe_penalty
from vald_agent.evaluation.attacks.methods import Attacker
from vald_agent.evaluation.attacks.noise import noise
from vald_agent.evaluation.experiment import Attack, Method
from vald_agent.evaluation.samples import sample
from vald_agent.images.load import load_picture
from vald_agent.parts import Parts
from vald_agent.views import Views, restorer
from vald_agent.views.network import load_denoiser
from vald_agent.views.restorer import restore_image
from vald_agent.views.strength import NOISE, noise_for

CAT, COFFEE = sample("cat").resize((90, 60)), sample("coffee").resize((90, 60))
WORDS = ("dog", "coconut", "spaceship")


@pytest.fixture(scope="module")
def encoder_named(tiny, tmp_path_factory):
    def plain(kind):
        folder = tmp_path_factory.mktemp(kind)
        size = {
            "hidden_size": 32,
            "intermediate_size": 32,
            "num_attention_heads": 2,
            "num_hidden_layers": 2,
        }
        vision = size | {"image_size": 32, "patch_size": 8}
        configs = {
            "clip": hf.CLIPConfig(vision_config=vision, text_config=size | {"eos_token_id": 2}),
            "dinov2": hf.Dinov2Config(**vision),
        }
        torch.manual_seed(0)
        hf.AutoModel.from_config(configs[kind]).save_pretrained(folder)
        hf.CLIPImageProcessor(crop_size=32).save_pretrained(folder)
        hf.AutoTokenizer.from_pretrained(tiny("llava").removeprefix("local/")).save_pretrained(
            folder
        )
        return f"local/{folder}"

    return lambda kind: tiny(kind) if kind in FAMILIES else plain(kind)


@pytest.mark.parametrize("method", get_args(Method))
@pytest.mark.parametrize("budget", [1, 16, 255])
def test_the_budget_holds_in_the_saved_file(vald_command, tiny, method, budget):
    CAT.save("cat.png")
    COFFEE.save("coffee.png")
    settings = ["--method", method, "--budget", budget, "--steps", 2, "--vlm", tiny("llava")]
    status, *_ = vald_command(
        "attack", "cat.png", "--target", "coffee.png", "-o", "out.png", *settings
    )
    change = np.abs(np.asarray(Image.open("out.png"), int) - np.asarray(CAT)).max()
    assert status == 0
    assert budget / 2 <= change <= budget


@pytest.mark.parametrize("kind", [*FAMILIES, "clip", "dinov2"])
@pytest.mark.parametrize("method", ["mf-ii", "m-attack"])
def test_matching_moves_features_towards_the_target(encoder_named, kind, method):
    name, config = encoder_named(kind), Config(dtype="float32")
    encoder = load_attack_encoder(name, config)

    def distance(image):
        return feature_distance(*(encoder.features(to_tensor(each)) for each in (image, COFFEE)))

    attacked = Attacker(Attack(method=method, encoders=[name], steps=12), config)(CAT, COFFEE, 0)
    assert distance(attacked) < 0.95 * distance(CAT)


@pytest.mark.parametrize("kind", FAMILIES)
def test_matching_early_layers_moves_them_towards_the_target(tiny, kind):
    config = Config(vlm=tiny(kind), dtype="float32")
    encoder = load_attack_encoder(config.vlm, config, layers=1)
    attacked = Attacker(Attack(method="mf-ii", layers=1, steps=8), config)(CAT, COFFEE, 0)
    before, after, goal = (encoder.features(to_tensor(each)) for each in (CAT, attacked, COFFEE))
    assert feature_distance(after, goal) < 0.95 * feature_distance(before, goal)


def test_a_continued_attack_builds_on_the_earlier_one_within_one_budget_and_area(tiny):
    config = Config(vlm=tiny("gemma3"), dtype="float32")
    encoder = load_attack_encoder(config.vlm, config)
    attacker = Attacker(Attack(method="mf-ii", steps=4, area=0.25), config)
    first = attacker(CAT, COFFEE, 0)
    second = attacker(CAT, COFFEE, 0, earlier=first)

    before, after, goal = (encoder.features(to_tensor(each)) for each in (first, second, COFFEE))
    change = np.asarray(second, int) - np.asarray(CAT)
    rows, columns, _ = change.nonzero()
    assert feature_distance(after, goal) < feature_distance(before, goal)
    assert (np.abs(change).max(), np.ptp(rows) + 1, np.ptp(columns) + 1) == (16, 30, 45)


@pytest.mark.parametrize("method", ["mf-ii", "mix-attack", "noise"])
def test_an_attack_can_keep_to_brightness_and_to_part_of_the_picture(tiny, method):
    photo = CAT.point(lambda level: 64 + level // 2)  # Clipping would tint the change.
    attack = Attack(method=method, steps=2, grey=True, area=0.25)
    attacked = Attacker(attack, Config(vlm=tiny("gemma3")))(photo, COFFEE, 0)
    change = np.asarray(attacked, int) - np.asarray(photo)
    rows, columns, _ = change.nonzero()
    assert (np.ptp(rows) + 1, np.ptp(columns) + 1) == (30, 45)
    assert np.ptp(change, axis=2).max() == 0


@pytest.mark.parametrize("kind", [*FAMILIES, "clip"])
def test_mix_attack_moves_the_picture_towards_its_words(encoder_named, kind):
    name, config = encoder_named(kind), Config(dtype="float32")
    encoder = load_attack_encoder(name, config)
    attacked = Attacker(Attack(method="MixAttack", encoders=[name], steps=8), config)(CAT, None, 0)
    before, after = (encoder.word_distance(to_tensor(image), WORDS) for image in (CAT, attacked))
    assert after < before


@pytest.mark.parametrize("index", range(4))
def test_the_adaptive_attack_sees_the_real_view_and_its_gradient_lands_in_place(index):
    views = Views(load_picture(sample("cat")), Config(preset="paper"), seed=1)
    pixels = to_tensor(views.picture.image).requires_grad_()
    seen = through_paper_view(pixels, views, index)
    assert to_image(seen).tobytes() == views[index].picture.image.tobytes()

    weights = seen.detach() - seen.detach().mean()
    [gradient] = torch.autograd.grad((seen * weights).sum(), pixels)
    assert np.corrcoef(gradient.flatten(), pixels.detach().flatten())[0, 1] > 0.6


@pytest.mark.parametrize("size", [(120, 90), (800, 70)])
@pytest.mark.parametrize(
    ("preset", "evading", "strength"),
    [("fast", True, "light"), ("fast", False, "firm"), ("strict", True, "firmest")],
)
def test_the_adaptive_attack_goes_through_the_real_restorer(preset, evading, strength, size):
    [route] = Routes(Parts(Config(preset=preset)), fit=None).taken(evading=evading)
    photo = sample("cat").resize(size)
    seen = to_image(route(to_tensor(photo), np.random.default_rng(0)))
    real = restore_image(photo, size, strength, np.random.default_rng(0))
    # The real one rounds each coarse scale to bytes.
    assert np.abs(np.asarray(seen, int) - np.asarray(real)).mean() < 0.6


def test_the_gradient_through_the_restorer_is_the_true_one(monkeypatch):
    # In bfloat16, rounding would swamp so small a step.
    monkeypatch.setattr(restorer, "load_denoiser", lambda: deepcopy(load_denoiser()).float())
    routes = Routes(Parts(Config()), fit=None)
    pixels = (to_tensor(CAT) / 2 + 0.25).requires_grad_()
    weights = torch.randn(pixels.shape, generator=torch.Generator().manual_seed(0))

    def reading(pixels):
        return (routes.light(pixels, np.random.default_rng(0)) * weights).sum()

    [gradient] = torch.autograd.grad(reading(pixels), pixels)
    step = 1e-4 * gradient.sign()
    measured = (reading(pixels + step) - reading(pixels - step)).item() / 2
    assert measured == pytest.approx((gradient * step).sum().item(), rel=0.05)


def test_the_penalty_aims_at_the_probes_real_score():
    vald, random = Vald(seed=0), np.random.default_rng(0)
    clean = sample("cat").resize((160, 160))
    penalty, attacked = probe_penalty(vald.parts), next(with_attacks([clean]))
    evading = Search(budget=8, steps=20).minimise(lambda pixels: penalty(pixels, random), attacked)
    assert [vald.scan(each).verdict for each in (attacked, evading)] == ["suspect", "clean"]
    assert not list(penalty(torch.full((3, 64, 64), 0.5), random))


def test_the_grain_penalty_wins_less_noise_from_the_restorer():
    random, routes = np.random.default_rng(0), Routes(Vald().parts, fit=None)
    grainy = noise(sample("coffee").resize((160, 160)), search=Search(budget=6))
    smoothed = Search(budget=8).minimise(lambda p: routes.grain_penalty(p, random), grainy)
    before, after = (
        noise_for(255 * to_tensor(each)[None], "light", random).item()
        for each in (grainy, smoothed)
    )
    assert after < np.mean(NOISE["light"]) < before


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-o", "out.png"], "needs a target"),
        (["-o", "out.jpg"], ".png"),
        (["-o", "cat.png"], "another"),
    ],
)
def test_an_attack_that_cannot_work_says_why(vald_command, tiny, arguments, cause):
    CAT.save("cat.png")
    status, _, error = vald_command("attack", "cat.png", "--vlm", tiny("llava"), *arguments)
    assert (status, cause in error) == (2, True)
