import json
from pathlib import Path

import pytest
from PIL import Image

from tests.support.fakes import completion
from tests.support.real import SMOLVLM, subject_of
from tests.support.upstream import as_json
from vald_agent.testing import clean_picture


@pytest.fixture
def hosted(upstream):
    clean_picture().save("a.png")
    return [
        "--preset",
        "off",
        "--vlm",
        "openai/served",
        "--set",
        f"vlm_api_base={upstream.url_for('/v1')}",
    ]


def test_a_bad_picture_gets_one_line_and_the_batch_goes_on(vald_command, hosted):
    Path("notes.png").write_text("Notes")
    status, output, errors = vald_command("ask", "missing.jpg", "notes.png", "a.png", *hosted)
    assert (status, "dog" in output) == (1, True)
    assert ["missing.jpg" in line or "notes.png" in line for line in errors.splitlines()] == [
        True
    ] * 2

    _, output, _ = vald_command("ask", "missing.jpg", "a.png", "--json", *hosted)
    failed, answered = map(json.loads, output.splitlines())
    assert failed.keys() == {"image", "error"}
    assert (answered["image"], answered["verdict"]) == ("a.png", "unchecked")


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["--preset", "quick"], "preset"),
        (["--max-tokens", "0"], "max_tokens"),
        (["--vlm", "local/./nowhere", "--preset", "off"], "nowhere"),
        (["--vlm", "nonsense", "--preset", "off"], "Unknown model nonsense"),
        (["--config", "missing.toml"], "missing.toml"),
        (["--calibration", "missing.json"], "missing.json"),
        (["--set", "veiws=3"], "Did you mean views"),
        (["--set", "view_kinds=swirl"], "no view called swirl"),
        (["--set", "consensus_rule=loudest"], "supported or central"),
    ],
)
def test_bad_usage_is_one_line_and_status_2(vald_command, arguments, named):
    clean_picture().save("a.png")
    status, output, errors = vald_command("ask", "a.png", *arguments)
    assert (status, output, errors.count("\n")) == (2, "", 1)
    assert named in errors


def test_a_models_words_stay_text_in_the_terminal(vald_command, hosted, upstream):
    upstream.fault = lambda body: as_json(completion("\x1b[2J[/bold][link=x]Hi"))
    assert r"\x1b[2J[/bold][link=x]Hi" in vald_command("ask", "a.png", *hosted)[1]


def test_calibrate_says_how_far_its_sample_goes_and_the_file_is_used(vald_command, tiny):
    Path("clean").mkdir()
    for seed in range(4):
        clean_picture(seed).save(f"clean/{seed}.png")
    model = ["--vlm", tiny("llava"), "--max-tokens", 4]
    late = ["--set", "late_detection=borderline"]

    status, output, _ = vald_command(
        "calibrate", "clean", "--false-alarm-rate", 0.05, *late, *model
    )

    assert status == 0
    assert all(words in output for words in ("divergence", "With 4 pictures", "too few"))
    _, output, _ = vald_command(
        "scan", "clean/0.png", "--calibration", "calibration.json", "--json", *model
    )
    stored = json.loads(Path("calibration.json").read_text())["limits"]["attack_noise"]
    assert json.loads(output)["pictures"][0]["scores"][0]["threshold"] == stored["threshold"]


@pytest.mark.slow
def test_bench_sets_each_preset_beside_off_by_stage(vald_command, tiny):
    clean_picture().save("a.png")
    arguments = ["a.png", "--attacked", "a.png", "--preset", "strict", "--max-tokens", 2, "--json"]
    _, output, _ = vald_command("bench", *arguments, "--vlm", tiny("llava"))
    rows = json.loads(output)["rows"]
    assert [(row["pictures"], row["preset"]) for row in rows] == [
        (kind, preset) for kind in ("clean", "attacked") for preset in ("off", "strict")
    ]
    assert rows[1]["ratio"]["value"] == pytest.approx(rows[1]["seconds"] / rows[0]["seconds"])
    assert "answer_views" in rows[1]["stages"]


def test_the_demo_never_writes_over_its_photo(vald_command):
    clean_picture().save("a.png")
    status, _, error = vald_command("demo", "a.png", "--output", "./a.png")
    assert (status, "another file" in error) == (2, True)
    assert Image.open("a.png").tobytes() == clean_picture().tobytes()


@pytest.mark.slow
def test_the_demo_attacks_a_photo_and_shows_three_answers(vald_command, tiny):
    clean_picture().save("a.png")
    model = ["--vlm", tiny("llava"), "--max-tokens", 2]
    status, output, _ = vald_command("demo", "a.png", "--steps", 2, "--output", "b.png", *model)
    assert status == 0
    assert all(label in output for label in ("Clean photo", "undefended", " defended", "Verdict"))
    assert Image.open("b.png").tobytes() != clean_picture().tobytes()


@pytest.mark.slow
@pytest.mark.usefixtures("smolvlm")
@pytest.mark.parametrize(
    ("preset", "verdict", "subject"),
    [("off", "unchecked", "cat"), ("fast", "repaired", "coffee"), ("paper", "repaired", "coffee")],
)
def test_a_real_attack_fools_off_and_no_other_preset(
    vald_command, attacked_photo, preset, verdict, subject
):
    attacked_photo.save("coffee.png")
    settings = ["--vlm", SMOLVLM, "--preset", preset, "--max-tokens", 24, "--seed", 0]
    result = json.loads(vald_command("ask", "coffee.png", "--json", *settings)[1])
    assert (result["verdict"], subject_of(result["answer"])) == (verdict, subject)


def test_a_scan_writes_a_report_with_no_prompt_or_answer(vald_command):
    clean_picture().save("a.png")
    assert vald_command("scan", "a.png", "--preset", "off", "--report", "scan.html")[0] == 0
    page = Path("scan.html").read_text()
    assert ("a.png" in page, "Prompt" in page, "No answer" in page) == (True, False, False)
