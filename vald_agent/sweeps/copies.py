"""Where `vald restore` puts each picture's copy."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from vald_agent.errors import ConfigError, ImageError
from vald_agent.images.picture import Picture
from vald_agent.text_files import write_whole

JOURNAL = "restored.jsonl"
_SUFFIXES = {"image/jpeg": (".jpg", ".jpeg"), "image/png": (".png",)}


@dataclass(frozen=True)
class Copies:
    """`folder` mirrors what lies below `root`, so that no two copies share a name."""

    root: Path
    folder: Path

    @classmethod
    def of(cls, sources: Iterable[Path], folder: Path) -> Self:
        """For pictures in the folders `sources`. `folder` must be new, empty or ours."""
        if folder.is_file() or (any(folder.glob("[!.]*")) and not (folder / JOURNAL).exists()):
            raise ConfigError(f"{folder} holds other files. Choose a new or empty --output.")
        folder.mkdir(parents=True, exist_ok=True)
        return cls(Path(os.path.commonpath(list(map(_absolute, set(sources))))), folder.resolve())

    def write(self, original: Path, copy: Picture) -> Path:
        # A file on disk has no provider's limit to give up exact pixels for.
        mime_type, content = (copy if copy.lossy else replace(copy, most_bytes=None)).encoded
        path, suffixes = (
            self.folder / _absolute(original).relative_to(self.root),
            _SUFFIXES[mime_type],
        )
        if path.suffix.lower() not in suffixes:
            path = path.with_name(path.name + suffixes[0])
        if not lies_in(path, self.folder):
            raise ImageError(f"{path} is a link that leads out of {self.folder}.")
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, content)
        return path


def lies_in(path: Path, folder: Path) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


def _absolute(path: Path) -> Path:
    """Without `..`, and with its links left as they are named."""
    return Path(os.path.normpath(path.absolute()))
