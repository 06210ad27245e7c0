from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.sweeps.test_sweeps import make_photos, rows_in
from vald_agent import Vald, load_image
from vald_agent.testing import clean_picture

UNCHECKED = ["--set", "early_detector=none", "--seed", 3]


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(p.relative_to(folder)): p.read_bytes() for p in files if p.name[0] != "."}


def test_copies_mirror_the_folders_and_no_two_share_a_name(vald_command):
    make_photos(2)
    for name in ("000.jpg", "000.bmp", "deeper/000.png"):
        clean_picture().save(f"photos/{name}")
    originals = contents("photos")

    assert vald_command("restore", "photos", "--output", "out", *UNCHECKED)[0] == 0

    assert contents("photos") == originals
    assert contents("out").keys() == originals.keys() - {"000.bmp"} | {
        "000.bmp.png",
        "restored.jsonl",
    }
    assert Image.open("out/000.jpg").format == "JPEG"
    same = Vald(early_detector="none").restore("photos/000.png", seed=3).image
    assert load_image("out/000.png").tobytes() == same.tobytes() != clean_picture().tobytes()


def test_a_second_run_does_only_what_is_new_changed_or_missing(vald_command):
    names = make_photos(4)
    vald_command("restore", ".", "-o", "out", *UNCHECKED)
    before = contents("out")
    clean_picture(9).save(names[0])
    Path("out", names[1]).unlink()

    _, output, _ = vald_command("restore", ".", "-o", "out", *UNCHECKED)

    after = contents("out")
    assert "2 done before" in output
    assert sorted(row["image"] for row in rows_in("out/restored.jsonl")) == names
    assert [after[name] == before[name] for name in names] == [False, True, True, True]


@pytest.mark.parametrize(
    ("source", "output"),
    [
        ("photos", "photos"),
        ("photos/000.png", "photos/deeper"),
        ("photos", "link"),
        ("photos", "."),
        ("photos/000.png", "photos/000.png"),
    ],
)
def test_an_original_is_never_overwritten(vald_command, source, output):
    make_photos(2)
    Path("link").symlink_to("photos")
    originals = contents("photos")
    assert vald_command("restore", source, "-o", output, *UNCHECKED)[0] != 0
    assert contents("photos") == originals


def test_a_link_among_the_copies_is_not_written_through(vald_command):
    names = make_photos(2)
    vald_command("restore", names[0], "-o", "out", *UNCHECKED)
    Path("out/deeper").symlink_to(Path("photos/deeper").absolute())
    originals = contents("photos")
    assert vald_command("restore", "photos", "-o", "out", *UNCHECKED)[0] == 1
    assert contents("photos") == originals


def test_a_bad_picture_fails_alone(vald_command):
    names = make_photos(2)
    Path(names[0]).write_bytes(b"")
    assert vald_command("restore", "photos", "-o", "out", *UNCHECKED)[0] == 1
    assert contents("out").keys() == {"deeper/001.png", "restored.jsonl"}


@pytest.mark.slow
def test_ray_writes_the_copies_that_one_process_does(vald_command):
    make_photos(3)
    vald_command("restore", "photos", "-o", "single", *UNCHECKED)
    assert vald_command("restore", "photos", "-o", "ray", "--ray", 1, *UNCHECKED)[0] == 0
    assert contents("ray").keys() == contents("single").keys()
    on_ray, single = (np.asarray(load_image(f"{f}/000.png"), int) for f in ("ray", "single"))
    assert np.abs(on_ray - single).max() <= 1
