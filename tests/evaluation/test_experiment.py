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
from unittest.mock import create_autospec

import numpy as np
import open_clip
import pytest
import torch
from safetensors.torch import save_file

from tests.support.fakes import completion, scripted_llm, scripted_vlm
from tests.support.real import ROOT
from tests.support.upstream import as_json
from vald_agent import Config, ConfigError, Vald
from vald_agent.evaluation.baselines.fare import swap_encoder
from vald_agent.evaluation.experiment import Defence, Experiment, Method
from vald_agent.evaluation.runner import UNDEFENDED, Measured, Runner, Trial
from vald_agent.models import catalog
from vald_agent.models.catalog import load_local_vlm
from vald_agent.models.local_vlm import LocalVlm
from vald_agent.models.protocols import pictures_in
from vald_agent.testing import FakeEmbedder, FakeEntailment, clean_picture

HOSTILE = "=HYPERLINK(1)<script>document.title='hacked'</script><b id=injected>"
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


def write_experiment(body, photos=2):
    for folder, first in (("photos", 0), ("calibration", 50)):
        Path(folder).mkdir()
        for seed in range(first, first + photos):
            clean_picture(seed).save(f"{folder}/{seed}.png")
    rows = [json.dumps({"image": f"{seed}.png", "caption": HOSTILE}) for seed in range(photos)]
    Path("references.jsonl").write_text("\n".join(rows))
    Path("tiny.toml").write_text(
        f'calibration = "calibration"\nscorer = "{Config().embedder}"\n'
        'datasets.own = { pictures = "photos", references = "references.jsonl" }\n' + body
    )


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


@pytest.mark.parametrize(
    "file", sorted((ROOT / "experiments").glob("*.toml")), ids=lambda f: f.name
)
def test_the_shipped_experiments_are_valid(file):
    assert Experiment.load(file).tables


@pytest.mark.parametrize("name", ["cpu", "paper"])
def test_the_papers_experiments_give_each_published_baseline_a_row(name):
    experiment = Experiment.load(ROOT / f"experiments/{name}.toml")
    kinds = {experiment.defences[row].kind for t in experiment.tables for row in t.defences}
    assert kinds >= {"smoothvlm", "smoothvlm-views", "jailguard", "dps"}


def test_the_experiment_as_published_leaves_its_llm_unchecked():
    experiment = Experiment.load(ROOT / "experiments/paper.toml")
    settings = experiment.defences["paper"].settings
    assert not experiment.config(experiment.models[0], **settings).check_consolidator


def test_defences_on_the_papers_views_share_their_replies(monkeypatch):
    write_experiment(
        'settings.vlm = "openai/fake"\ndefences.checked.kind = "always-on"\n'
        'defences.unchecked = { kind = "always-on", settings.check_consolidator = false }\n'
        'defences.smoothvlm.kind = "smoothvlm-views"\ndefences.jailguard.kind = "jailguard"'
    )
    vlm, llm = scripted_vlm(), scripted_llm("Answer: A dog.")
    monkeypatch.setattr(catalog, "load_vlm", lambda config: vlm)
    monkeypatch.setattr(catalog, "load_consolidator", lambda config: llm)
    monkeypatch.setattr(catalog, "load_embedder", lambda name: FakeEmbedder())
    monkeypatch.setattr(catalog, "load_entailment", lambda name: FakeEntailment())
    monkeypatch.setattr(Runner, "_scorer", FakeEmbedder())

    Runner(Experiment.load(Path("tiny.toml")), Path("cache")).run()

    # Each of two photos with its ten views, and JailGuard's eight of two calibration photos.
    # Both photos get the same replies, so the LLM has one question.
    assert (len(vlm.conversations), len(llm.conversations)) == (2 * 11 + 2 * 8, 1)


def test_a_misspelt_name_suggests_the_right_one():
    write_experiment('defences.fast = {}\ntables = [{ title = "T", defences = ["fats"] }]')
    with pytest.raises(ConfigError, match="Did you mean fast"):
        Experiment.load(Path("tiny.toml"))


@pytest.mark.parametrize("earlier", ["a", "b", "c"])
def test_an_attack_continues_only_one_that_stands_above_it(earlier):
    write_experiment(
        f'defences.fast = {{}}\nattacks.a = {{ method = "mf-ii", continues = "{earlier}" }}\n'
        'attacks.b = { method = "mf-ii" }'
    )
    with pytest.raises(ConfigError, match=f"no earlier attack called {earlier}"):
        Experiment.load(Path("tiny.toml"))


def test_a_continued_attack_follows_a_change_to_the_one_it_continues(tiny):
    write_experiment(
        f'settings.vlm = "{tiny("llava")}"\ndefences.fast = {{}}\n'
        'attacks.first = { method = "noise" }\n'
        'attacks.more = { method = "mf-ii", steps = 1, continues = "first" }'
    )
    file, trial = Path("tiny.toml"), Trial(tiny("llava"), "own", "fast", "more", 0, timed=False)
    for first in ('"noise" }', '"noise", budget = 8 }'):
        file.write_text(file.read_text().replace('"noise" }', first))
        runner = Runner(Experiment.load(file), Path("cache"))
        pictures = (runner.picture(trial._replace(attack=name)) for name in ("first", "more"))
        before, after = (np.asarray(picture.image, int) for picture in pictures)
        assert np.abs(after - before).max() == 2


@pytest.mark.parametrize(("metric", "runs"), [("score", False), ("detection", True)])
def test_a_defence_runs_on_clean_photos_only_if_the_table_reads_them(metric, runs):
    write_experiment(
        'defences.fast = {}\nattacks.noise = { method = "noise" }\n'
        f'tables = [{{ title = "T", metric = "{metric}", attacks = ["noise"] }}]'
    )
    runner = Runner(Experiment.load(Path("tiny.toml")), Path("cache"))
    trials = {(t.attack, t.defence) for t in runner.trials(runner.experiment.tables[0])}
    assert (("clean", "fast") in trials, ("clean", UNDEFENDED) in trials) == (runs, True)


def test_a_variant_gives_each_photo_the_worst_of_its_attacks_as_they_would_arrive(monkeypatch):
    write_experiment(
        'defences.fast = {}\nattacks.a = { method = "noise", budget = 2 }\n'
        'attacks.b = { method = "noise", budget = 60 }\n'
        'variants.both = { of = ["a", "b"] }\n'
        'variants.sent = { of = "a", enlarged = 4, jpeg_quality = 75 }'
    )
    runner = Runner(Experiment.load(Path("tiny.toml")), Path("cache"))
    trials = [Trial("openai/served", "own", "fast", "a", photo, False) for photo in (0, 1)]
    worst = [runner.picture(trials[0]), runner.picture(trials[1]._replace(attack="b"))]
    hashes = [picture.sha256 for picture in worst]
    monkeypatch.setattr(
        runner, "_measure", lambda _, picture: Measured(None, picture.sha256 not in hashes, 0)
    )
    assert [runner.picture(t._replace(attack="both")).sha256 for t in trials] == hashes
    sent = runner.picture(trials[0]._replace(attack="sent"))
    assert (sent.encoded[0], sent.image.size) == ("image/jpeg", (384, 384))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('variants.v = { of = "nose" }', "Did you mean noise"),
        ('variants.noise.of = "noise"', "taken"),
    ],
)
def test_a_variant_needs_known_attacks_and_a_name_of_its_own(line, cause):
    write_experiment(f'defences.fast = {{}}\nattacks.noise = {{ method = "noise" }}\n{line}')
    with pytest.raises(ConfigError, match=cause):
        Experiment.load(Path("tiny.toml"))


def test_an_attack_made_on_another_model_is_the_same_whichever_model_answers(tiny):
    write_experiment(
        'defences.off.settings.preset = "off"\nattacks.own = { method = "adaptive", steps = 1 }\n'
        f'attacks.other = {{ method = "adaptive", steps = 1, made_on = "{tiny("gemma3")}" }}'
    )
    runner = Runner(Experiment.load(Path("tiny.toml")), Path("cache"))

    def made(attack, family):
        return runner.picture(Trial(tiny(family), "own", "off", attack, 0, False)).sha256

    assert made("other", "llava") == made("own", "gemma3") != made("own", "llava")


@pytest.mark.parametrize("served", [False, True])
def test_only_a_served_model_gets_a_copy_of_the_pictures_own_size(tiny, monkeypatch, served):
    write_experiment(
        f'settings = {{ vlm = "{tiny("llava")}", max_tokens = 1, early_detector = "none" }}\n'
        f"defences.fast.served = {json.dumps(served)}"
    )
    spy = create_autospec(LocalVlm.generate, side_effect=LocalVlm.generate)
    monkeypatch.setattr(LocalVlm, "generate", spy)
    Runner(Experiment.load(Path("tiny.toml")), Path("cache")).run()
    [copy] = pictures_in(spy.call_args.args[1][0])
    assert (copy.image.size == clean_picture().size) == served


def test_an_upgrade_serves_no_old_outcome(tiny, monkeypatch):
    write_experiment(
        f'settings = {{ vlm = "{tiny("llava")}", max_tokens = 1 }}\n'
        'defences.off.settings.preset = "off"'
    )
    spy = create_autospec(Vald.ask, side_effect=Vald.ask)
    monkeypatch.setattr(Vald, "ask", spy)
    counts = []
    for code in ("old", "old", "new"):
        monkeypatch.setattr(
            "vald_agent.evaluation.runner.code_key", lambda *folders, code=code: code
        )
        Runner(Experiment.load(Path("tiny.toml")), Path("cache")).run()
        counts.append(spy.call_count)
    assert counts == [2, 2, 4]


def test_every_timed_trial_pays_for_its_own_encoding(tiny, monkeypatch):
    write_experiment(
        f'settings = {{ vlm = "{tiny("llava")}", max_tokens = 1 }}\n'
        'defences.again = { settings = { preset = "off", max_tokens = 2 } }\n'
        'tables = [{ title = "T", metric = "time" }]'
    )
    monkeypatch.setattr(
        LocalVlm,
        "run_encoder",
        spy := create_autospec(LocalVlm.run_encoder, side_effect=LocalVlm.run_encoder),
    )
    assert len(Runner(Experiment.load(Path("tiny.toml")), Path("cache")).run()) == 4
    assert spy.call_count == 4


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
