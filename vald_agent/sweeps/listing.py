"""The pictures that files, folders and manifests name."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from vald_agent.images.folders import find_pictures
from vald_agent.tables import read_table
from vald_agent.text_files import locate, read_text

_TABLES = {".csv", ".tsv", ".jsonl", ".ndjson"}


def list_sweep(paths: Sequence[Path], manifests: Sequence[Path] = ()) -> Iterator[Path]:
    for path in paths:
        yield from _manifest(path) if path.suffix.lower() in _TABLES else find_pictures([path])
    for path in manifests:
        yield from _manifest(path)


def _manifest(path: Path) -> Iterator[Path]:
    """A table with an `image` column, or one path to a line. Paths start from its folder."""
    if path.suffix.lower() in _TABLES:
        names = (row.picture for row in read_table(path))
    else:
        names = (line.strip().strip('"') for line in read_text(path).split("\n"))
    return (locate(path.parent, name) for name in names if name)
