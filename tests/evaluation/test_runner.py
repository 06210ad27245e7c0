import json
from pathlib import Path
from unittest.mock import create_autospec

import numpy as np
import pytest

from tests.evaluation.experiments import write_experiment
from tests.support.fakes import scripted_llm, scripted_vlm
from vald_agent import Vald
from vald_agent.evaluation.experiment import Experiment
from vald_agent.evaluation.runner import UNDEFENDED, Measured, Runner, Trial
from vald_agent.models import catalog
from vald_agent.models.local_vlm import LocalVlm
from vald_agent.models.protocols import pictures_in
from vald_agent.testing import FakeEmbedder, FakeEntailment, clean_picture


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
