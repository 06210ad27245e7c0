"""A sweep's output file, from which a stopped sweep resumes."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from filelock import FileLock, Timeout

from vald_agent.config import Config
from vald_agent.errors import ConfigError
from vald_agent.sweeps.worker import Row, Task
from vald_agent.text_files import check_writable, replacing

FORMAT_VERSION = 1
_ROW_START = b'{"image": '
# What a user would not expect to find mixed in one file. Limits and keys may change between runs.
_DECISIVE = {"preset", "vlm", "consolidator", "max_tokens", "tiling", "calibration", "seed"}


class Journal:
    def __init__(self, file: IO[bytes], sweep: str, done: Counter[bytes]) -> None:
        self._file, self._sweep, self._done = file, sweep, done
        self.resumed = done.total()

    def remaining(self, paths: Iterable[Path]) -> Iterator[Path]:
        done = self._done.copy()
        for path in paths:
            if done[key := _key(str(path))]:
                done[key] -= 1
            else:
                yield path

    def rows(self) -> Iterator[Row]:
        """Those of earlier runs too."""
        with Path(self._file.name).open("rb") as file:
            yield from map(json.loads, file)

    def write(self, row: Row) -> None:
        stamped = row | {"format_version": FORMAT_VERSION, "sweep": self._sweep}
        self._file.write(json.dumps(stamped).encode() + b"\n")
        self._file.flush()


@contextmanager
def open_journal(path: Path, config: Config, task: Task, prompt: str | None) -> Iterator[Journal]:
    check_writable(path)
    settings = config.model_dump(mode="json", include=_DECISIVE)
    sweep = hashlib.sha256(json.dumps([task, prompt, settings], sort_keys=True).encode())
    try:
        with FileLock(path.with_name(f".{path.name}.lock"), timeout=0):
            name = sweep.hexdigest()[:12]
            done = _keep_finished(path, name) if path.exists() else Counter()
            with path.open("ab") as file:
                yield Journal(file, name, done)
    except Timeout:
        raise ConfigError(f"Another sweep is writing {path}.") from None


def _keep_finished(path: Path, sweep: str) -> Counter[bytes]:
    """Drops a row that a kill cut short, and failed rows, whose pictures get another try."""
    done = Counter[bytes]()
    with replacing(path) as draft, path.open("rb") as old, draft.open("wb") as new:
        for number, line in enumerate(old, start=1):
            cut_short = not line.endswith(b"\n") and _ROW_START.startswith(line[: len(_ROW_START)])
            if cut_short or not line.strip():
                continue
            row = _parse(line, sweep, f"Line {number} of {path}")
            if "error" not in row:
                done[_key(row["image"])] += 1
                new.write(line.rstrip() + b"\n")
        new.flush()
        os.fsync(new.fileno())
    return done


def _parse(line: bytes, sweep: str, where: str) -> Row:
    try:
        row = dict(json.loads(line))
    except (ValueError, TypeError):
        row = {}
    if row.get("format_version") != FORMAT_VERSION:
        raise ConfigError(f"{where} is not a row that this release wrote. Choose another --output.")
    if row.get("sweep") != sweep:
        raise ConfigError(f"{where} was made with other settings. Choose another --output.")
    return row


def _key(image: str) -> bytes:
    return hashlib.blake2b(os.fsencode(Path(image).absolute()), digest_size=12).digest()
