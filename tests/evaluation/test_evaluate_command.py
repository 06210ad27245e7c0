import csv
import json
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from typing import get_args

import open_clip
import pytest
import torch
from safetensors.torch import save_file

from tests.evaluation.experiments import HOSTILE, write_experiment
from tests.support.fakes import completion
from tests.support.upstream import as_json
from vald_agent import Config
from vald_agent.evaluation.baselines.fare import swap_encoder
from vald_agent.evaluation.experiment import Defence, Method
from vald_agent.models.catalog import load_local_vlm

KINDS = get_args(Defence.model_fields["kind"].annotation)


@pytest.fixture
def fare(tmp_path):
    """A tiny CLIP in open_clip's own format, at a lower resolution than the tiny LLaVA's."""
    vision = {
        "layers": 3,
        "width": 32,
        "head_width": 16,
        "patch_size": 8,
        "image_size": 32,
        "mlp_ratio": 2,
    }
    text = {"width": 16, "heads": 2, "layers": 1, "vocab_size": 9}
    clip = open_clip.CLIP(16, vision, text, quick_gelu=True).eval()
    (tmp_path / "fare").mkdir()
    save_file(clip.state_dict(), tmp_path / "fare/open_clip_model.safetensors")
    return clip


def page_in_chromium(path):
    browser = shutil.which("chromium") or pytest.skip("Chromium is not installed")
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    flags += [
        "--disable-component-update",
        "--no-first-run",
        "--host-resolver-rules=MAP * ~NOTFOUND",
    ]
    command = [browser, *flags, f"--user-data-dir={Path('profile').absolute()}", "--dump-dom"]
    return subprocess.check_output([*command, path.absolute().as_uri()], text=True, timeout=120)


def test_fares_encoder_gives_what_open_clip_gives(tiny, fare, tmp_path):
    swap_encoder(tiny("llava").removeprefix("local/"), "fare", tmp_path / "swapped")
    vlm = load_local_vlm(Config(vlm=f"local/{tmp_path}/swapped", dtype="float32", device="cpu"))
    pixels = torch.rand(1, 3, 32, 32)
    swapped = vlm.model.get_encoder("image")(pixels).pooler_output @ fare.visual.proj
    torch.testing.assert_close(swapped, fare.encode_image(pixels), atol=1e-4, rtol=1e-3)


@pytest.mark.slow
@pytest.mark.usefixtures("fare")
def test_a_tiny_experiment_covers_every_attack_and_baseline(vald_command, tiny, upstream):
    llm = f'consolidator = "openai/served", consolidator_api_base = "{upstream.url_for("/v1")}"'
    lines = [f'settings = {{ vlm = "{tiny("llava")}", max_tokens = 3, views = 2, {llm} }}']
    lines += [f'attacks.{m} = {{ method = "{m}", steps = 1 }}' for m in get_args(Method)]
    lines += [f'defences.{kind} = {{ kind = "{kind}", weights = "fare" }}' for kind in KINDS]
    lines += ['defences.paper = { settings = { preset = "paper" } }']
    lines += [
        f'[[tables]]\ntitle = "{m}"\nmetric = "{m}"' for m in ("score", "success", "detection")
    ]
    lines += ['[[tables]]\ntitle = "budgets"\nattacks = ["noise"]\nplot_budgets = true']
    timed = 'attacks = ["noise"]\ndefences = ["vald"]'
    lines += [f'[[tables]]\ntitle = "{m}"\nmetric = "{m}"\n{timed}' for m in ("time", "traffic")]
    write_experiment("\n".join(lines))

    status, output, _ = vald_command("evaluate", "tiny.toml", "--json")

    score, *others = map(json.loads, output.splitlines())
    assert status == 0
    assert {(row["attack"], row["defence"]) for row in score["rows"]} == {
        (attack, defence)
        for attack in ("clean", *get_args(Method))
        for defence in (*KINDS, "paper")
    }
    assert all(table["rows"] for table in others)
    assert "image/svg+xml" in Path("results/tiny/report.html").read_text()
    assert any("budget, of 255" in plot.read_text() for plot in Path("results/tiny").glob("*.svg"))


@pytest.mark.slow
def test_a_hostile_caption_stays_text_in_every_report_and_export(vald_command, upstream):
    upstream.fault = lambda body: as_json(completion(HOSTILE))
    Path("vald.toml").write_text("\n".join(f'{k} = "{v}"' for k, v in upstream.settings().items()))
    write_experiment('attacks.noise = { method = "noise" }\ndefences."<b id=injected>" = {}')

    vald_command("evaluate", "tiny.toml", "--output", "out")
    vald_command(
        "ask", "photos/0.png", "--preset", "strict", "--prompt", HOSTILE, "--report", "run.html"
    )

    with Path("out/results.csv").open(encoding="utf-8-sig", newline="") as file:
        assert {row["answer"] for row in csv.DictReader(file)} == {"'" + HOSTILE}
    assert "<b" not in Path("out/tables.md").read_text().replace("\\<", "")
    for page in map(page_in_chromium, (Path("out/report.html"), Path("run.html"))):
        assert "&lt;b id=injected&gt;" in page
        assert not any(live in page for live in ("<script", "<b id", 'src="http'))


@pytest.mark.slow
def test_a_killed_run_resumes_to_the_same_table_without_redoing_work(vald_command, tiny):
    write_experiment(
        f'settings = {{ vlm = "{tiny("llava")}", max_tokens = 3 }}\n'
        'attacks.mf-ii = { method = "mf-ii", steps = 30 }\ndefences.jpeg = { kind = "one-jpeg" }',
        photos=8,
    )

    def stored(cache):
        if not Path(cache, "work.sqlite").exists():
            return []
        with closing(sqlite3.connect(f"{cache}/work.sqlite", timeout=60)) as database:
            made = database.execute("SELECT name FROM sqlite_master").fetchall()
            return made and database.execute("SELECT rowid, key, value FROM work").fetchall()

    command = [sys.executable, "-m", "vald_agent", "evaluate", "tiny.toml", "--cache", "killed"]
    with subprocess.Popen(command) as process:
        while process.poll() is None and sum(b"PNG" in row[2] for row in stored("killed")) < 3:
            time.sleep(0.05)
        process.kill()
    half = stored("killed")

    resumed = vald_command("evaluate", "tiny.toml", "--cache", "killed", "--json")
    whole = vald_command("evaluate", "tiny.toml", "--cache", "whole", "--json")

    assert process.returncode == -signal.SIGKILL
    assert resumed[:2] == (0, whole[1])
    assert "mf-ii" in whole[1]
    # Work done again would have been written again, under a new row id.
    assert set(half) < set(stored("killed"))
