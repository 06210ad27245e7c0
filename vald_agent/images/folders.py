"""Listing the pictures in files and folders."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from vald_agent.images.decode import SIGNATURE_BYTES, has_signature

_SUFFIXES = {".jpg", ".jpeg", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff", ".avif", ".heic"}
_SUFFIXES |= {".pdf"}


def find_pictures(paths: Iterable[Path]) -> Iterator[Path]:
    """Files as given, and the pictures anywhere below each folder, in name order.

    A missing file is passed on, so that its reader reports it in its turn.
    """
    for path in paths:
        if os.path.isdir(path):  # noqa: PTH112 (`Path.is_dir` raises on a name that is too long.)
            yield from _below(path)
        else:
            yield path


def _below(folder: Path) -> Iterator[Path]:
    try:
        names = sorted(entry.name for entry in folder.iterdir())
    except OSError:
        yield folder
        return
    for entry in (folder / name for name in names if not name.startswith(".")):
        if entry.is_dir():
            if not entry.is_symlink():  # A link can lead in a circle.
                yield from _below(entry)
        elif entry.is_file() and (entry.suffix.lower() in _SUFFIXES or _looks_like_one(entry)):
            yield entry


def _looks_like_one(file: Path) -> bool:
    try:
        with file.open("rb") as stream:
            return has_signature(stream.read(SIGNATURE_BYTES))
    except OSError:
        return True
