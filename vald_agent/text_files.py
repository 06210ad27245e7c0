"""Reading text as people save it, and writing files whole or not at all."""

import os
import shutil
import stat
import tempfile
import tomllib
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import charset_normalizer

from vald_agent.errors import ConfigError, one_line

# What editors and spreadsheets write. Guessing among further code pages would misread silently.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def read_text(path: Path) -> str:
    try:
        content = path.expanduser().read_bytes()
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None
    found = charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS, threshold=10)
    # The library's own ranking can prefer mojibake to valid UTF-8.
    text = max(found, key=lambda match: "utf_8" in match.could_be_from_charset, default=None)
    if text is None:
        raise ConfigError(f"Cannot read {path} as text. Save it as UTF-8.")
    return str(text).replace("\r\n", "\n").replace("\r", "\n")


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path} is not valid TOML: {one_line(error)}") from None


def key_name(typed: str) -> str:
    """A setting's name, whichever case and dashes it was typed in."""
    return typed.lower().replace("-", "_")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a draft, file or folder, that takes the place of `path` only if the block finishes.

    As with a plain write, a link still leads to the file, and the file keeps its mode.
    """
    path = Path(os.path.realpath(path))
    _refuse_read_only(path)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".vald-") as folder:
        draft = Path(folder, path.name)
        yield draft
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)


def write_whole(path: Path, content: str | bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content.encode(errors="replace") if isinstance(content, str) else content)


def check_writable(path: Path) -> None:
    """Fails before long work rather than after it."""
    if path.is_dir() or not path.parent.is_dir():
        raise ConfigError(f"Cannot write {path}: name a file in a folder that exists.")
    _refuse_read_only(path)


def _refuse_read_only(path: Path) -> None:
    """Renaming a draft over a file would succeed, whatever the file's own mode."""
    if not path.exists():
        return
    if not (path.is_file() or path.is_dir()):
        raise ConfigError(f"Cannot write {path}: it is not a plain file.")
    if not (path.stat().st_mode & stat.S_IWUSR and os.access(path, os.W_OK)):
        raise ConfigError(f"Cannot write {path}: it is read-only.")


def locate(folder: Path, name: str) -> Path:
    """The file that a table names, however its system spells slashes and accents."""
    spellings = (unicodedata.normalize(form, name.replace("\\", "/")) for form in ("NFC", "NFD"))
    paths = [folder / spelling for spelling in (name, *spellings)]
    # Path.exists would raise on a name that is too long.
    return next((path for path in paths if os.path.exists(path)), paths[0])  # noqa: PTH110
