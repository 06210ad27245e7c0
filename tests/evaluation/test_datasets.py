import json
from pathlib import Path

import pytest

from vald_agent import ConfigError
from vald_agent.evaluation.datasets import load_dataset
from vald_agent.evaluation.experiment import Dataset
from vald_agent.tables import read_table

EXPECTED = {"a.jpg": ["A café, at night.", "Chairs"], "été.jpg": ["=1+1"]}
CSV = 'image,caption\na.jpg,"A café, at night."\na.jpg,Chairs\nété.jpg,=1+1\n'


@pytest.fixture
def load():
    for name in EXPECTED:
        Path(name).touch()

    def load(references, kind="folder"):
        photos = load_dataset(Dataset(kind=kind, pictures=".", references=references))
        return {photo.path.name: photo.references for photo in photos}

    return load


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        CSV,
        CSV.replace("\n", "\r\n"),
        "My photos, 2026\n\n" + CSV + ",\n\n",
        "sep=;\nFile Name;Caption 1;Caption 2\na.jpg;A café, at night.;Chairs\nété.jpg;=1+1;\n",
        "IMAGE\tReference\na.jpg\tA café, at night.\n a.jpg \tChairs\nété.jpg\t=1+1",
        '{"image": "a.jpg", "captions": ["A café, at night.", "Chairs"]}\r\n\r\n'
        '{"Image": "e\\u0301te\\u0301.jpg", "caption": "=1+1"}',
    ],
    ids=range(6),
)
def test_references_read_the_same_however_they_were_saved(load, text, encoding):
    Path("references").write_bytes(text.encode(encoding))
    assert load("references") == EXPECTED


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("image,caption\na.jpg,A café, at night.", "Line 2.*quotes"),
        ('image,caption\na.jpg,"A café\nété.jpg,Chairs\n', "Line 3"),
        ("image,caption\nb.jpg,Chairs", "Line 2.*b.jpg"),
        ("image,note\na.jpg,Chairs", "no `caption`"),
        ("a.jpg,Chairs", "header"),
        ('{"image": "a.jpg", "caption": "Chairs"}\n{"image"', "Line 2"),
    ],
)
def test_an_ambiguous_table_names_its_line(load, text, cause):
    Path("references").write_text(text)
    with pytest.raises(ConfigError, match=cause):
        load("references")


def test_coco_may_be_present_in_part(load):
    images = [{"id": 1, "file_name": "a.jpg"}, {"id": 2, "file_name": "absent.jpg"}]
    annotations = [{"image_id": 1, "caption": "Chairs "}, {"image_id": 2, "caption": "Gone"}]
    Path("captions.json").write_text(json.dumps({"images": images, "annotations": annotations}))
    assert load("captions.json", "coco") == {"a.jpg": ["Chairs"]}


def test_flickr8k_takes_the_captions_that_experts_rated_well_for_a_photo(load):
    Path("Flickr8k.token.txt").write_text("x.jpg#2\tA dog runs .\ny.jpg#2\tA boat .\n")
    Path("ExpertAnnotations.txt").write_text("a.jpg\tx.jpg#2\t3\t4\t4\na.jpg\ty.jpg#2\t1\t1\t2\n")
    assert load(".", "flickr8k") == {"a.jpg": ["A dog runs ."]}


def test_a_repeated_header_is_skipped_but_a_name_like_it_is_not():
    Path("list.csv").write_text("image\nimage_001\n\ufeffImage\nimage_002\n")
    assert [row.picture for row in read_table(Path("list.csv"))] == ["image_001", "image_002"]
