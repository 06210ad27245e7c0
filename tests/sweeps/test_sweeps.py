import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from tests.conversation.test_pdf import document
from tests.support.real import ROOT, SMOLVLM
from vald_agent import Result
from vald_agent.images import load
from vald_agent.images.load import load_picture
from vald_agent.testing import clean_picture

OFF = ["--preset", "off"]


def make_photos(count):
    Path("photos/deeper").mkdir(parents=True)
    names = [f"photos/{'deeper/' * (n % 2)}{n:03}.png" for n in range(count)]
    for seed, name in enumerate(names):
        clean_picture(seed).save(name)
    return sorted(names)


def rows_in(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def start_sweep(*arguments):
    """Returns once the first rows are on disk."""
    command = [sys.executable, "-m", "vald_agent", "scan", "photos", "--output", "rows.jsonl"]
    # A child would otherwise ignore Ctrl-C wherever the tests themselves run in the background.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    process, rows = subprocess.Popen([*command, *arguments]), Path("rows.jsonl")
    while process.poll() is None and not (rows.exists() and rows.read_text().count("\n") > 2):
        time.sleep(0.02)
    return process


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "list.csv",
            "Holiday photos\r\n\r\nNote;File Name\r\nété;000.png\r\n;;\r\nb;deeper\\001.png\r\n",
        ),
        ("list.jsonl", '{"image": "000.png"}\n\n{"Path": "deeper/001.png"}'),
        ("list.txt", '000.png\r\n\r\n"deeper/001.png"\r\n'),
    ],
)
def test_a_manifest_names_pictures_from_its_own_folder(vald_command, name, content):
    expected = make_photos(2)
    Path("photos", name).write_bytes(content.encode("utf-8-sig"))
    _, output, _ = vald_command("scan", "--manifest", f"photos/{name}", "--json", *OFF)
    assert [json.loads(line)["image"] for line in output.splitlines()] == expected


def test_a_resumed_sweep_mends_a_torn_row_and_retries_failures(vald_command):
    names = make_photos(4)
    Path(names[0]).write_bytes(b"")
    assert vald_command("scan", "photos", "-o", "rows.jsonl", *OFF)[0] == 1
    kept = rows_in("rows.jsonl")[1:3]
    Path("rows.jsonl").write_text(Path("rows.jsonl").read_text()[:-20])
    clean_picture().save(names[0])

    assert vald_command("scan", Path("photos").absolute(), "-o", "rows.jsonl", *OFF)[0] == 0

    rows = rows_in("rows.jsonl")
    assert rows[:2] == kept
    assert sorted(Path(row["image"]).name for row in rows) == [f"00{n}.png" for n in range(4)]


def test_a_resumed_sweeps_report_keeps_the_earlier_pictures(vald_command, tiny):
    names = make_photos(2)
    settings = ["-o", "rows.jsonl", "--report", "run.html", "--vlm", tiny("llava"), *OFF]
    for given in (names[0], "photos"):
        assert vald_command("ask", given, "--max-tokens", 1, *settings)[0] == 0
    assert all(name in Path("run.html").read_text() for name in names)


def test_an_output_that_holds_something_else_is_left_alone(vald_command):
    make_photos(1)
    vald_command("scan", "photos", "-o", "rows.jsonl", *OFF)
    Path("notes.txt").write_text("My notes")
    for name, cause in (("rows.jsonl", "other settings"), ("notes.txt", "not a row")):
        before = Path(name).read_text()
        status, _, error = vald_command("scan", "photos", "-o", name, "--seed", 1, *OFF)
        assert (status, cause in error, Path(name).read_text()) == (2, True, before)


def test_a_row_stands_only_for_the_content_that_was_checked(vald_command):
    names = make_photos(3)
    vald_command("scan", "photos", "-o", "rows.jsonl", *OFF)
    clean_picture(9).save(names[0])
    Path(names[1]).unlink()

    _, output, _ = vald_command("scan", "photos", "-o", "rows.jsonl", *OFF)

    rows = rows_in("rows.jsonl")
    assert "1 unchecked, 1 done before" in output
    assert [row["image"] for row in rows] == [names[1], names[2], names[0]]
    assert rows[-1]["pictures"][0]["sha256"] == load_picture(names[0]).sha256


def test_a_row_does_not_stand_for_its_namesake_in_another_folder(vald_command, monkeypatch):
    rows, [name] = Path("rows.jsonl").absolute(), make_photos(1)
    vald_command("scan", "photos", "-o", rows, *OFF)
    Path("other/photos").mkdir(parents=True)
    monkeypatch.chdir("other")
    clean_picture(9).save(name)
    vald_command("scan", "photos", "-o", rows, *OFF)
    assert [row["sha256"] for row in rows_in(rows)] == [load_picture(name).sha256]


@pytest.mark.slow
def test_a_row_made_without_a_detector_does_not_stand_with_one(vald_command):
    make_photos(1)
    scan = ["scan", "photos", "-o", "rows.jsonl", "--vlm", SMOLVLM]
    vald_command(*scan, "--set", "early_detector=none")
    [before] = rows_in("rows.jsonl")
    vald_command(*scan)
    [after] = rows_in("rows.jsonl")
    assert (before["verdict"], bool(after["pictures"][0]["scores"])) == ("unchecked", True)


@pytest.mark.parametrize(
    ("setting", "again"), [("restore_passing=true", True), ("views=3", True), ("timeout=5", False)]
)
def test_a_row_stands_only_for_the_settings_that_made_it(vald_command, setting, again):
    make_photos(1)
    vald_command("scan", "photos", "-o", "rows.jsonl", *OFF)
    _, output, _ = vald_command("scan", "photos", "-o", "rows.jsonl", "--set", setting, *OFF)
    assert (f"{int(not again)} done before" in output, len(rows_in("rows.jsonl"))) == (True, 1)


def test_the_first_releases_rows_open_and_are_done_again(vald_command):
    """0.1.0 wrote them, by `vald scan photos --vlm SMOLVLM --seed 7`."""
    shutil.copy(ROOT / "tests/stored/sweep.jsonl", "rows.jsonl")
    old = rows_in("rows.jsonl")
    Path("photos").mkdir()
    for seed, row in enumerate(old):
        clean_picture(seed).save(row["image"])
    settings = ["--vlm", SMOLVLM, "--seed", 7, "--set", "early_detector=none"]

    assert vald_command("scan", "photos", "-o", "rows.jsonl", *settings)[0] == 0

    assert [Result.model_validate(row).verdict for row in old] == ["clean"] * 2
    assert [row["verdict"] for row in rows_in("rows.jsonl")] == ["unchecked"] * 2


def test_an_output_keeps_its_mode_and_its_link_and_a_read_only_one_is_refused(vald_command):
    names, real = make_photos(3), Path("real.jsonl")
    real.touch(0o600)
    Path("rows.jsonl").symlink_to(real)
    vald_command("scan", *names[:2], "-o", "rows.jsonl", *OFF)
    assert (Path("rows.jsonl").is_symlink(), real.stat().st_mode & 0o777) == (True, 0o600)

    real.chmod(0o400)
    status, _, error = vald_command("scan", "photos", "-o", "rows.jsonl", *OFF)
    assert (status, "read-only" in error, len(rows_in(real))) == (2, True, 2)


def test_odd_names_are_read_or_fail_alone(vald_command):
    clean_picture().save("~x.jpg")
    Path("list.txt").write_text(f"{'n' * 300}.png\n~x.jpg\n")
    _, output, _ = vald_command("scan", "--manifest", "list.txt", "--json", *OFF)
    assert ["error" in json.loads(line) for line in output.splitlines()] == [True, False]


def test_a_picture_that_does_not_fit_in_memory_fails_alone(vald_command, monkeypatch):
    names, real = make_photos(2), load.decode

    def decode(image, name, max_pixels):
        if name.endswith(names[0]):
            raise MemoryError
        real(image, name, max_pixels)

    monkeypatch.setattr(load, "decode", decode)
    status, output, _ = vald_command("scan", "photos", "--json", *OFF)
    failed, checked = map(json.loads, output.splitlines())
    assert (status, "memory" in failed["error"], checked["verdict"]) == (1, True, "unchecked")


def test_a_report_shows_each_page_of_a_pdf_and_its_views(vald_command, tiny):
    Path("bill.pdf").write_bytes(document("white", "red"))
    settings = ["--set", "always_use_views=true", "--set", "views=1", "--set", "max_views=1"]
    settings += ["--vlm", tiny("llava"), "--max-tokens", 1, *OFF]
    assert vald_command("ask", "bill.pdf", "--report", "run.html", *settings)[0] == 0
    assert Path("run.html").read_text().count("<img") == 4


def test_a_report_lists_a_picture_that_was_emptied_and_shows_the_rest(vald_command, tiny):
    names = make_photos(2)
    settings = ["-o", "rows.jsonl", "--vlm", tiny("llava"), "--max-tokens", 1, *OFF]
    vald_command("ask", "photos", *settings)
    Path(names[0]).write_bytes(b"")
    vald_command("ask", "photos", "--report", "run.html", *settings)
    page = Path("run.html").read_text()
    assert [f"<h2>{name}" in page for name in names] == [False, True]
    assert f"{names[0]} is empty" in page


@pytest.mark.slow
class TestOnSmolVlm:
    SETTINGS = ("--vlm", SMOLVLM, "--seed", "7")

    @pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
    def test_a_stopped_sweep_resumes_with_no_row_lost_or_doubled(self, vald_command, stop):
        names = make_photos(60)
        with start_sweep(*self.SETTINGS) as process:
            process.send_signal(stop)
        finished = Path("rows.jsonl").read_text()
        assert 2 < finished.count("\n") < 60

        vald_command("scan", "photos", "-o", "rows.jsonl", *self.SETTINGS)

        assert Path("rows.jsonl").read_text().startswith(finished)
        assert [row["image"] for row in rows_in("rows.jsonl")] == names

    def test_ray_with_a_worker_killed_equals_one_process(self, vald_command):
        make_photos(160)
        with start_sweep(*self.SETTINGS, "--ray", "2") as process:
            children = psutil.Process(process.pid).children(recursive=True)
            next(child for child in children if "ValdStage" in " ".join(child.cmdline())).kill()
            assert len(rows_in("rows.jsonl")) < 160
        vald_command("scan", "photos", "-o", "single.jsonl", *self.SETTINGS)

        def outcomes(path):
            rows = sorted(rows_in(path), key=lambda row: row["image"])
            scores = [row["pictures"][0]["scores"][0]["value"] for row in rows]
            return [(row["image"], row["verdict"]) for row in rows], scores

        (verdicts, scores), (expected, expected_scores) = map(
            outcomes, ("rows.jsonl", "single.jsonl")
        )
        assert (process.returncode, verdicts) == (0, expected)
        assert scores == pytest.approx(expected_scores, rel=0.02)
