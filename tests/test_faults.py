"""Under any fault, a flagged picture's raw answer stays in, and nothing unchecked is clean."""

import asyncio
import errno
import os
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import pytest

from tests.support.fakes import DOG, BorderlineDetector, asking, fake_vald, guard_parts
from tests.support.upstream import FAULTS, as_json
from vald_agent import ChatVald, ModelError, Vald
from vald_agent.testing import FakeDetector, clean_picture, tampered_picture
from vald_agent.text_files import write_whole

QUICK = {"timeout": 0.5, "retries": 0}
KEY = "sk-very-secret"


def outcome_of(work):
    try:
        return repr(work())
    except ModelError as error:
        return f"ModelError: {error}"


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("every", [1, 2], ids=["all views", "some views"])
def test_a_failing_vlm_never_falls_back_on_the_raw_picture(upstream, fault, every, caplog):
    calls = count()
    upstream.fault = lambda body: None if next(calls) % every else FAULTS[fault](body)
    settings = guard_parts(**upstream.settings(), vlm_api_key=KEY, **QUICK)

    seen = [
        outcome_of(lambda: Vald(**settings).ask(tampered_picture())),
        outcome_of(lambda: list(ChatVald(**settings).stream([asking(tampered_picture())]))),
    ]

    assert not upstream.saw_tampering
    for text in (*seen, caplog.text):
        assert not any(word in text for word in ("hydrant", "'clean'", KEY, "iVBORw0KGgoAAAA"))
    if every == 1 and fault == "cut off":
        assert "finish_reason='length'" in seen[0]
        assert "'finish_reason': 'length'" in seen[1]
    elif every == 1:
        assert not any("'repaired'" in text for text in seen)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_failing_consolidator_leaves_the_views_consensus(upstream, fault):
    upstream.fault = FAULTS[fault]
    vald = fake_vald(
        "A brown dog runs on grass fast.",
        DOG,
        late_threshold=0.1,
        detector=BorderlineDetector(),
        consolidator_api_key=KEY,
        **upstream.settings("consolidator") | QUICK,
    )

    result = vald.ask(tampered_picture())

    assert (result.verdict, result.consolidated_by) == ("repaired", "consensus")
    assert result.late_score.flagged
    assert "hydrant" not in repr([result, upstream.bodies])
    assert KEY not in repr(result)


def test_a_dropped_stream_is_an_error_not_a_short_answer(upstream):
    upstream.fault = FAULTS["dropped"]
    with pytest.raises(ModelError):
        list(ChatVald(**guard_parts(**upstream.settings())).stream([asking(clean_picture())]))


def test_a_rate_limit_that_lifts_is_ridden_out(upstream):
    upstream.fault = lambda body: FAULTS["429"](body) if len(upstream.bodies) < 3 else None
    assert Vald(**guard_parts(**upstream.settings())).ask(clean_picture()).answer == DOG


def test_one_deadline_covers_every_retry_and_round(upstream):
    upstream.fault = FAULTS["timeout"]
    vald = Vald(**guard_parts(**upstream.settings(), deadline=0.5, retries=50))
    with pytest.raises(ModelError, match="deadline"):
        vald.ask(tampered_picture())


def test_a_failing_detector_lets_no_picture_through(upstream):
    class Failing(FakeDetector):
        def scores(self, views):
            raise MemoryError

    with pytest.raises(MemoryError):
        Vald(**upstream.settings(), detector=Failing()).ask(tampered_picture())
    assert upstream.bodies == []


def test_a_probe_whose_weights_cannot_be_read_lets_no_picture_through(upstream, monkeypatch):
    def unreadable():
        raise OSError("The weights are damaged.")

    monkeypatch.setattr("vald_agent.models.noise_net.load_noise_net", unreadable)
    with pytest.raises(OSError, match="damaged"):
        Vald(**upstream.settings()).ask(tampered_picture())
    assert upstream.bodies == []


def test_a_full_disk_leaves_the_old_file_whole(tmp_path, monkeypatch):
    def run_out(path, content):
        with path.open("wb") as file:
            file.write(content[:2])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    write_whole(tmp_path / "kept.json", "old")
    monkeypatch.setattr(Path, "write_bytes", run_out)
    with pytest.raises(OSError, match="space"):
        write_whole(tmp_path / "kept.json", "something new")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("kept.json", "old")]


def test_one_vald_serves_many_threads_and_event_loops(upstream):
    from tests.support.fakes import completion

    upstream.fault = lambda body: as_json(completion(body["messages"][0]["content"][-1]["text"]))
    vald = Vald(**guard_parts(**upstream.settings()))

    def ask(number):
        picture = (tampered_picture if number % 3 else clean_picture)(number)
        prompt = f"Say {number}"
        result = (
            asyncio.run(vald.aask(picture, prompt)) if number % 2 else vald.ask(picture, prompt)
        )
        return result.answer, result.verdict

    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(ask, range(24)))
    assert results == [(f"Say {n}", "repaired" if n % 3 else "clean") for n in range(24)]
