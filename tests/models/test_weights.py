"""GPUs are injected here: these tests show what we ask of transformers, not that it works."""

from pathlib import Path

import pytest
import torch
from transformers import AutoModelForImageTextToText

from vald_agent import ConfigError, ModelError, Vald
from vald_agent.hardware import Hardware
from vald_agent.models.loading import shared
from vald_agent.models.weights import load_weights
from vald_agent.testing import clean_picture


class Placed:
    """Records where the weights were sent."""

    from_config = AutoModelForImageTextToText.from_config

    def __init__(self, **device_map):
        self.hf_device_map, self.asked = device_map, {}

    def from_pretrained(self, folder, **options):
        self.asked |= options
        return self

    def to(self, device):
        self.asked["to"] = str(device)
        return self


@pytest.fixture
def load(tiny, monkeypatch):
    """Loads a tiny model on GPUs whose free memory is given as a share of its size."""
    folder = tiny("llava").removeprefix("local/")
    size = Path(folder, "model.safetensors").stat().st_size

    def load(kind, shares, device="cuda"):
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(shares))
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda gpu: (int(shares[gpu] * size), 0))
        return load_weights(kind, folder, Hardware(torch.device(device), torch.float32)).asked

    return load


@pytest.mark.parametrize(
    ("shares", "device"), [([2, 2], "cuda"), ([1.05], "cuda"), ([0.1, 1.05], "cuda:1")]
)
def test_a_model_that_fits_one_gpu_stays_on_it(load, shares, device):
    assert load(Placed(), shares, device) == {"dtype": torch.float32, "to": device}


@pytest.mark.parametrize("shares", [[0.6, 0.6], [1.05, 1.05]])
def test_a_model_that_would_fill_one_gpu_is_spread_over_all(load, shares):
    asked = load(Placed(vision=0, text=1), shares)
    assert (asked["device_map"], list(asked["max_memory"])) == ("balanced", [0, 1])
    assert "to" not in asked


@pytest.mark.parametrize(("shares", "device"), [([0.4, 0.4], "cuda"), ([0.6, 0.6], "cuda:0")])
def test_a_model_that_cannot_fit_is_refused_before_its_weights_are_read(load, shares, device):
    kind = Placed()
    with pytest.raises(ConfigError, match=r"^Too little GPU memory .* GB is free\. Use .*\.$"):
        load(kind, shares, device)
    assert kind.asked == {}


def test_a_layer_left_on_disk_is_too_little_memory(load):
    with pytest.raises(ConfigError, match="Too little GPU memory"):
        load(Placed(vision=0, text="disk"), [0.6, 0.6])


@pytest.mark.parametrize(("family", "dtype"), [("llava", torch.float16), ("gemma3", torch.float32)])
def test_gemma_alone_is_kept_out_of_float16(tiny, family, dtype):
    folder, half = tiny(family).removeprefix("local/"), Hardware(torch.device("cpu"), torch.float16)
    assert load_weights(AutoModelForImageTextToText, folder, half).dtype == dtype


def on_a_gpu(*given):
    raise torch.OutOfMemoryError("CUDA out of memory.\nTried to allocate 2.00 GiB")


def on_the_cpu(*given):
    torch.empty(2**60, dtype=torch.uint8)


@pytest.mark.parametrize("exhaust", [on_a_gpu, on_the_cpu])
def test_running_out_of_memory_is_one_line(tiny, exhaust):
    with pytest.raises(ConfigError, match=r"^Too little memory to load big\. .*\.$"):
        shared(exhaust, "big")
    vald = Vald(vlm=tiny("llava"), preset="off", max_tokens=1)
    with (
        vald.parts.vlm.model.register_forward_pre_hook(exhaust),
        pytest.raises(ModelError, match=r"ran out of memory\. .* smaller model\."),
    ):
        vald.ask(clean_picture())
    assert vald.ask(clean_picture()).usage.output_tokens == 1


def test_a_local_gemma_gets_the_precision_that_it_can_bear(tiny):
    assert Vald(vlm=tiny("gemma3"), dtype="float16").parts.vlm.model.dtype == torch.float32
