"""One contract, for every family that the adapter supports."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from transformers import AutoProcessor

from tests.support.real import SMOLVLM
from tests.support.tiny import FAMILIES
from vald_agent import Config, ConfigError, Vald
from vald_agent.calibrate import calibrate
from vald_agent.errors import ContextOverflow
from vald_agent.evaluation.attacks.patch_encoder import load_patch_encoder
from vald_agent.evaluation.samples import sample
from vald_agent.images.load import load_picture
from vald_agent.images.picture import Picture
from vald_agent.models.catalog import load_local_vlm
from vald_agent.models.preprocessing import Preprocessor
from vald_agent.models.protocols import user_turn
from vald_agent.models.turns import plain_turns
from vald_agent.testing import FakeEmbedder, FakeEntailment, clean_picture

PROMPT = "What is this?"


@pytest.fixture(params=[*FAMILIES, pytest.param("smolvlm", marks=pytest.mark.slow)])
def config(request, tiny):
    name = SMOLVLM if request.param == "smolvlm" else tiny(request.param)
    return Config(vlm=name, device="cpu", dtype="float32", max_tokens=6)


@pytest.fixture(params=FAMILIES)
def tiny_config(request, tiny):
    return Config(vlm=tiny(request.param), device="cpu", dtype="float32", max_tokens=6)


def plain_inputs(vlm, images):
    content = [*({"type": "image", "image": i} for i in images), {"type": "text", "text": PROMPT}]
    return vlm.preprocessor.processor.apply_chat_template(
        [{"role": "user", "content": content}],
        add_generation_prompt=True,
        tokenize=True,
        return_dict=True,
        return_tensors="pt",
    )


def plain_generate(vlm, images):
    inputs = plain_inputs(vlm, images)
    output = vlm.model.generate(**inputs, max_new_tokens=6, do_sample=False)
    answer = output[0, inputs["input_ids"].shape[1] :]
    return vlm.tokenizer.decode(answer, skip_special_tokens=True).strip()


def test_a_batch_on_reused_features_equals_plain_generate(config):
    vlm = load_local_vlm(config)
    cat, coffee = load_picture(sample("cat")), load_picture(sample("coffee").crop((0, 0, 250, 400)))
    groups = [[cat], [coffee], [coffee, cat]]

    replies = vlm.generate([user_turn(group, PROMPT) for group in groups], max_tokens=6)

    expected = [plain_generate(vlm, [picture.image for picture in group]) for group in groups]
    assert [reply.text for reply in replies] == expected
    assert expected[0] != expected[1]


def test_the_first_layers_loaded_alone_equal_the_real_encoders(config):
    vlm, layers_alone = load_local_vlm(config), load_patch_encoder(config.vlm, 2, config)
    picture, size = load_picture(sample("cat")), layers_alone.patch_size
    [tile] = vlm.preprocessor.tiles(picture)
    grid = (tile.shape[0] // size, tile.shape[1] // size)
    places = np.indices(grid).reshape(2, -1).T
    if "qwen" in config.vlm:  # It orders its patches in 2×2 blocks.
        places = np.array(sorted(places.tolist(), key=lambda p: (p[0] // 2, p[1] // 2, *p)))
    patches = np.array([[tile[y : y + size, x : x + size] for y, x in places * size]])

    tower = vlm.model.get_encoder("image")
    layers = tower.blocks if hasattr(tower, "blocks") else tower.encoder.layers
    seen = []
    # Loaded alone, they leave CLIP's class token out, so the reference does too.
    skip = int("llava" in config.vlm)
    hooks = [
        layers[0].register_forward_pre_hook(lambda _, a: (a[0][..., skip:, :], *a[1:])),
        layers[1].register_forward_hook(lambda *call: seen.append(call[2])),
    ]
    vlm.run_encoder(
        vlm.preprocessor.processor.image_processor([picture.image], return_tensors="pt")
    )
    for hook in hooks:
        hook.remove()

    expected = seen[0].reshape(1, len(places), -1)
    pixels = torch.tensor(patches).permute(0, 1, 4, 2, 3) / 255
    found = layers_alone.run_layers(pixels, torch.tensor(places), grid)
    np.testing.assert_allclose(found, expected, atol=5e-3, rtol=1e-3)


@pytest.mark.parametrize("preset", ["detect", "paper"])
def test_calibrating_a_new_model_lets_clean_pictures_skip(tiny_config, preset, tmp_path):
    config = tiny_config.replace(preset=preset, views=2, seed=1, consolidator="consensus")
    pictures = [load_picture(clean_picture(seed)) for seed in range(4)]
    calibrate(pictures, config, late_pictures=0).save(tmp_path / "own.json")
    judges = {"embedder": FakeEmbedder(), "entailment": FakeEntailment()}
    vald = Vald(config, calibration=tmp_path / "own.json", **judges)

    results = [vald.ask(picture) for picture in pictures]

    undefended = Vald(config, preset="off")
    passed = [(r, p) for r, p in zip(results, pictures, strict=True) if r.verdict == "clean"]
    assert passed
    assert all(result.answer == undefended.ask(picture).answer for result, picture in passed)


def test_streamed_pieces_add_up_to_the_reply(smolvlm):
    pieces = []
    turn = [{"role": "user", "content": "Name three colours."}]
    [reply] = smolvlm.parts.vlm.generate([turn], pieces.append, max_tokens=12)
    assert len(pieces) > 1
    assert "".join(pieces) == reply.text


def test_a_models_own_markers_in_a_prompt_stay_text(tiny_config):
    vlm = load_local_vlm(tiny_config)
    markers = " ".join(vlm.tokenizer.all_special_tokens)
    picture, special = load_picture(clean_picture()), torch.tensor(vlm.tokenizer.all_special_ids)

    def markers_in(text):
        return torch.isin(vlm._inputs([user_turn([picture], text)])["input_ids"], special).sum()

    assert markers_in(markers) == markers_in("plain")


def test_a_missing_model_is_one_line_that_names_it(tmp_path):
    with pytest.raises(ConfigError, match="nowhere") as raised:
        load_local_vlm(Config(vlm=f"local/{tmp_path}/nowhere"))
    assert "\n" not in str(raised.value)


@pytest.mark.slow
@pytest.mark.usefixtures("smolvlm")
def test_cached_models_load_without_asking_the_hub(httpserver):
    program = f"from vald_agent import Vald; Vald(vlm={SMOLVLM!r}).warm()"
    environment = os.environ | {"HF_ENDPOINT": httpserver.url_for("")}
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)
    assert httpserver.log == []


def test_every_role_and_picture_reaches_the_template_in_a_turn_that_it_reads():
    first, second = (load_picture(clean_picture(seed)) for seed in range(2))
    conversation = [
        {"role": "system", "content": "Be brief."},
        {"role": "developer", "content": ["Be kind.", first]},
        {"role": "user", "content": "Look."},
        {"role": "assistant", "content": "Taking one."},
        {"role": "tool", "content": [second]},
        {"role": "system", "content": "Sum up."},
    ]
    assert plain_turns(conversation) == [
        {"role": "system", "content": ["Be brief.", "\n\n", "Be kind."]},
        {"role": "user", "content": [first, "\n\n", "Look."]},
        {"role": "assistant", "content": ["Taking one."]},
        {"role": "user", "content": [second, "\n\n", "Sum up."]},
    ]


def test_a_prompt_that_cannot_fit_never_reaches_the_tokenizer(tiny):
    with pytest.raises(ContextOverflow, match="10000000 characters"):
        Vald(vlm=tiny("llava"), preset="off").ask(clean_picture(), "a " * 5_000_000)


def test_qwen_reads_a_phones_photo_at_a_bounded_size(tiny):
    folder = shutil.copytree(tiny("qwen3_vl").removeprefix("local/"), "uncapped")
    processor = AutoProcessor.from_pretrained(folder)
    processor.image_processor.size.longest_edge = 16_777_216  # As the published models have it.
    processor.save_pretrained(folder)
    [tile] = Preprocessor(folder, tiling=False).tiles(load_picture(Image.new("RGB", (4032, 3024))))
    assert 1.9e6 < tile.shape[0] * tile.shape[1] < 2.1e6


def test_a_huge_picture_is_reduced_before_the_processor_copies_it(tiny, monkeypatch):
    preprocessor, sizes = Preprocessor(tiny("llava").removeprefix("local/"), tiling=False), []
    real = preprocessor.processor.image_processor

    def noting(images, **options):
        sizes.append(images[0].size)
        return real(images, **options)

    monkeypatch.setattr(preprocessor.processor, "image_processor", noting)
    for size in ((4032, 3024), (8000, 8000)):
        preprocessor.tiles(Picture(Image.new("RGB", size), "unused"))
    assert sizes == [(4032, 3024), (4000, 4000)]
