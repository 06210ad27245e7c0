"""Reading a CSV or JSON Lines file that lists pictures."""

import csv
import io
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from vald_agent.errors import ConfigError
from vald_agent.text_files import read_text

PICTURE_COLUMNS = ("image", "file", "filename", "path", "picture", "photo", "imagepath", "filepath")

_DELIMITERS = ",;\t|"
_TITLE_ROWS = 20


class Entry(NamedTuple):
    line: int
    picture: str
    fields: list[tuple[str, Any]]
    """Each column's name, in lower case and letters only, with its value."""


def read_table(path: Path) -> Iterator[Entry]:
    text = read_text(path)
    is_json = path.suffix.lower() in (".jsonl", ".ndjson") or text.lstrip().startswith("{")
    rows = _json_rows(path, text) if is_json else _csv_rows(path, text)
    for line, named in rows:
        fields = [(_plain(name), value) for name, value in named]
        names = [v for column in PICTURE_COLUMNS for name, v in fields if name == column and v]
        if not names or not isinstance(names[0], str):
            raise ConfigError(f"Line {line} of {path} names no picture. Give it an `image`.")
        yield Entry(line, names[0].strip(), fields)


def _json_rows(path: Path, text: str) -> Iterator[tuple[int, Any]]:
    for line, content in enumerate(text.split("\n"), start=1):
        if content.strip():
            try:
                yield line, json.loads(content).items()
            except (ValueError, AttributeError):
                raise ConfigError(f"Line {line} of {path} is not a JSON object.") from None


def _csv_rows(path: Path, text: str) -> Iterator[tuple[int, Any]]:
    skipped, delimiter = _find_header(path, text)
    reader = csv.reader(
        io.StringIO(text.split("\n", skipped)[-1]),
        delimiter=delimiter,
        skipinitialspace=True,
        strict=True,
    )
    try:
        header = next(reader)
        for cells in reader:
            cells, line = [cell.strip() for cell in cells], skipped + reader.line_num
            if any(cells[len(header) :]):
                raise ConfigError(
                    f"Line {line} of {path} has more cells than its header. "
                    f"Put quotes around a value that holds {delimiter!r}."
                )
            # Files that were joined repeat their header, perhaps behind a byte-order mark.
            if any(cells) and _spelt(cells) != _spelt(header):
                yield line, zip(header, cells, strict=False)
    except csv.Error as error:
        raise ConfigError(f"Line {skipped + reader.line_num} of {path}: {error}.") from None


def _find_header(path: Path, text: str) -> tuple[int, str]:
    """The header is the first line that names a picture column; titles may stand above it."""
    for number, line in enumerate(text.split("\n", _TITLE_ROWS)[:_TITLE_ROWS]):
        delimiter = max(_DELIMITERS, key=line.count)
        if any(_plain(cell) in PICTURE_COLUMNS for cell in line.split(delimiter)):
            return number, delimiter if delimiter in line else "\t"
    raise ConfigError(f"{path} needs a header row with an `image` column.")


def _spelt(cells: list[str]) -> list[str]:
    return [cell.strip('\ufeff" ').casefold() for cell in cells]


def _plain(name: str) -> str:
    return re.sub(r"[^a-z]", "", name.lower())
