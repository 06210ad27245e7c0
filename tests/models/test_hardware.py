import pytest
import torch

from vald_agent import ConfigError
from vald_agent.hardware import choose_hardware


@pytest.mark.parametrize(
    ("cuda", "mps", "bfloat16", "expected"),
    [
        (True, False, True, "cuda, bfloat16"),
        (True, False, False, "cuda, float16"),
        (False, True, True, "mps, bfloat16"),
        (False, False, True, "cpu, bfloat16"),
        (False, False, False, "cpu, float32"),
    ],
)
def test_bfloat16_is_chosen_only_where_it_is_native(monkeypatch, cuda, mps, bfloat16, expected):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: bfloat16)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    monkeypatch.setattr(torch.backends.mps, "is_macos_or_newer", lambda *_: bfloat16)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": bfloat16})
    assert str(choose_hardware("auto", "auto")) == expected


def test_an_unknown_device_is_named():
    with pytest.raises(ConfigError, match="abacus"):
        choose_hardware("abacus", "auto")
