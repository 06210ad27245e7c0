"""Photos with reference captions."""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from vald_agent.errors import ConfigError, one_line
from vald_agent.evaluation.experiment import Dataset
from vald_agent.tables import read_table
from vald_agent.text_files import locate, read_text

_REFERENCE_COLUMNS = ("caption", "reference", "description", "text")
_GOOD_RATING = 3  # Flickr8k's experts gave 3 to a caption with minor errors, and 4 to a right one.


class Photo(NamedTuple):
    path: Path
    references: list[str]


def load_dataset(dataset: Dataset) -> list[Photo]:
    """In name order. Published sets may be present in part; a user's own table must be whole."""
    read = {"coco": _coco, "flickr8k": _flickr8k, "folder": _folder}[dataset.kind]
    references = defaultdict(list)
    try:
        for name, caption in read(dataset):
            references[locate(dataset.pictures, name)].append(" ".join(caption.split()))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise ConfigError(
            f"{dataset.references} is not laid out as {dataset.kind}: {one_line(error)}"
        ) from None
    if photos := [
        Photo(path, found) for path, found in sorted(references.items()) if path.is_file()
    ]:
        return photos
    raise ConfigError(f"{dataset.pictures} holds none of the photos in {dataset.references}.")


def _coco(dataset: Dataset) -> Iterator[tuple[str, str]]:
    document = json.loads(read_text(dataset.references))
    names = {image["id"]: image["file_name"] for image in document["images"]}
    for annotation in document["annotations"]:
        yield names[annotation["image_id"]], annotation["caption"]


def _flickr8k(dataset: Dataset) -> Iterator[tuple[str, str]]:
    """Experts rated captions written for other photos, so a photo takes those rated well for it."""

    def lines(name: str) -> list[str]:
        return [line for line in read_text(dataset.references / name).split("\n") if line.strip()]

    captions = dict(line.split(maxsplit=1) for line in lines("Flickr8k.token.txt"))
    for name, caption_id, *ratings in map(str.split, lines("ExpertAnnotations.txt")):
        if mean(map(int, ratings)) >= _GOOD_RATING:
            yield name, captions[caption_id]


def _folder(dataset: Dataset) -> Iterator[tuple[str, str]]:
    for row in read_table(dataset.references):
        where = f"Line {row.line} of {dataset.references}"
        if not locate(dataset.pictures, row.picture).is_file():
            raise ConfigError(f"{where} names {row.picture}, which is not in {dataset.pictures}.")
        values = [v for name, v in row.fields if name.removesuffix("s") in _REFERENCE_COLUMNS and v]
        if not values:
            raise ConfigError(f"{where} has no `caption` or `reference`.")
        for value in values:
            for caption in value if isinstance(value, list) else [value]:
                yield row.picture, str(caption)
