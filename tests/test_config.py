import subprocess
import sys
import tomllib

import pytest

from tests.support.real import ROOT
from vald_agent import Config, ConfigError


def test_keywords_beat_variables_which_beat_the_file_which_beats_the_preset(tmp_path, monkeypatch):
    (tmp_path / "vald.toml").write_text('preset = "paper"\nviews = 6\nretries = 7\ntimeout = 7')
    monkeypatch.setenv("VALD_RETRIES", "8")
    monkeypatch.setenv("VALD_TIMEOUT", "8")
    config = Config(timeout=9)
    assert (config.view_style, config.views, config.retries, config.timeout) == ("paper", 6, 8, 9)
    assert config.max_views == 6


def test_a_new_preset_changes_only_what_the_user_left_open():
    config = Config(preset="paper", max_tokens=9, vlm_api_key="key").replace(preset="fast")
    assert (config.views, config.consolidator, config.max_tokens) == (2, "consensus", 9)
    assert config.vlm_api_key.get_secret_value() == "key"


def test_a_file_reads_the_same_as_people_save_it(tmp_path):
    (tmp_path / "app").mkdir()
    text = '# Réglages\r\nPreset = "Strict"\r\nmax-tokens = "48"\r\ncalibration = "own.json"\r\n'
    (tmp_path / "app/my.toml").write_bytes(text.encode("utf-8-sig"))
    config = Config(config_file="app/my.toml")
    assert (config.preset, config.max_tokens) == ("strict", 48)
    assert config.calibration.resolve() == tmp_path / "app/own.json"


@pytest.mark.parametrize("value", ["a.example, b.example", '["a.example","b.example"]'])
def test_a_list_in_a_variable_may_be_json_or_commas(monkeypatch, value):
    monkeypatch.setenv("VALD_ALLOWED_HOSTS", value)
    assert Config().allowed_hosts == ("a.example", "b.example")


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"preset": "quick"}, "preset.*'fast'"),
        ({"max_token": 4}, "Did you mean max_tokens"),
        ({"views": 0}, "views"),
        ({"views": 4, "max_views": 2}, "less than views"),
        ({"blur_kernel": 8}, "odd"),
        ({"config_file": "nowhere.toml"}, "nowhere.toml"),
    ],
)
def test_a_bad_setting_gets_one_line_that_names_it(fields, named):
    with pytest.raises(ConfigError, match=named) as raised:
        Config(**fields)
    assert "\n" not in str(raised.value)


def test_a_config_file_from_the_first_release_opens(caplog):
    """The file holds every setting of 0.1.0, as its `Config` wrote them."""
    file = ROOT / "tests/stored/config.toml"
    stored = tomllib.loads(file.read_text())
    opened = Config(config_file=file).model_dump(mode="json")
    retired = ["detector_model", "view_crop", "view_quality", "view_rotation", "view_scale"]
    assert {name: opened.get(name) for name in stored if opened.get(name) != stored[name]} == {
        "view_style": "restored",
        "consensus_rule": "supported",
        **dict.fromkeys(retired),
    }
    assert f"removed: {', '.join(retired)}" in caplog.text


def test_keys_stay_out_of_reprs_and_errors():
    assert "sk-secret" not in repr(Config(vlm_api_key="sk-secret"))
    with pytest.raises(ConfigError) as raised:
        Config(api_key="sk-secret")
    assert "sk-secret" not in str(raised.value)


def test_importing_loads_neither_torch_nor_litellm():
    code = (
        "import sys, vald_agent.cli.main; from vald_agent import *; Vald();"
        "print({'torch', 'litellm'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
