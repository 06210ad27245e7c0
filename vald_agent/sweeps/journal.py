"""A sweep's output file, from which a stopped sweep resumes."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple, Self

from filelock import FileLock, Timeout

from vald_agent.errors import ConfigError
from vald_agent.sweeps.worker import Row, Worker
from vald_agent.text_files import check_writable, replacing
from vald_agent.views import RESTORER_VERSION

FORMAT_VERSION = 1
_ROW_START = b'{"image": '
# A user would not expect to find these mixed in one file, so a change in one is refused.
_NAMING = {"preset", "vlm", "consolidator", "max_tokens", "tiling", "calibration", "seed"}
# A change in any other setting, except these, has the rows done again.
_FREE_TO_CHANGE = {
    *("config_file", "device", "vlm_api_key", "consolidator_api_key", "server_api_key"),
    *("max_concurrency", "timeout", "deadline", "retries", "max_pixels", "max_bytes"),
}


class Stamp(NamedTuple):
    sweep: str
    method: str
    """Changes with the detector, the restorer and the settings."""

    @classmethod
    def of(cls, worker: Worker) -> Self:
        config, calibration = worker.vald.config, worker.vald.parts.selection.calibration
        job = [worker.task, worker.prompt, config.model_dump(mode="json", include=_NAMING)]
        job += [str(worker.copies.root)] if worker.copies else []
        settings = config.model_dump(mode="json", exclude=_FREE_TO_CHANGE)
        method = [settings, calibration and calibration.fingerprint, RESTORER_VERSION]
        return cls(_digest(job), _digest(method))


class Journal:
    def __init__(self, file: IO[bytes], stamp: Stamp, done: Counter[bytes]) -> None:
        self._file, self._stamp, self._done = file, stamp, done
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
        stamped = row | {"format_version": FORMAT_VERSION, **self._stamp._asdict()}
        self._file.write(json.dumps(stamped).encode() + b"\n")
        self._file.flush()


@contextmanager
def open_journal(path: Path, worker: Worker) -> Iterator[Journal]:
    check_writable(path)
    try:
        with FileLock(path.with_name(f".{path.name}.lock"), timeout=0):
            stamp = Stamp.of(worker)
            done = _keep_finished(path, stamp) if path.exists() else Counter()
            with path.open("ab") as file:
                yield Journal(file, stamp, done)
    except Timeout:
        raise ConfigError(f"Another sweep is writing {path}.") from None


def _keep_finished(path: Path, stamp: Stamp) -> Counter[bytes]:
    """Drops a row that a kill cut short, and failed or outdated rows, which get another try."""
    done = Counter[bytes]()
    with replacing(path) as draft, path.open("rb") as old, draft.open("wb") as new:
        for number, line in enumerate(old, start=1):
            cut_short = not line.endswith(b"\n") and _ROW_START.startswith(line[: len(_ROW_START)])
            if cut_short or not line.strip():
                continue
            row = _parse(line, stamp.sweep, f"Line {number} of {path}")
            if "error" in row:
                continue
            sha256 = _sha256(row["image"])
            stands = _stands(row, sha256, stamp)
            done[_key(row["image"])] += stands
            # The row is all that is left of a picture that was moved away.
            if stands or sha256 is None:
                new.write(line.rstrip() + b"\n")
        new.flush()
        os.fsync(new.fileno())
    return done


def _stands(row: Row, sha256: str | None, stamp: Stamp) -> bool:
    same = (sha256, stamp.method) == (row["pictures"][0]["sha256"], row.get("method"))
    return same and ("output" not in row or Path(row["output"]).exists())


def _sha256(image: str) -> str | None:
    try:
        with Path(image).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None


def _parse(line: bytes, sweep: str, where: str) -> Row:
    try:
        row = dict(json.loads(line))
    except (ValueError, TypeError):
        row = {}
    if row.get("format_version") != FORMAT_VERSION:
        raise ConfigError(f"{where} is not a row that this release wrote. Choose another --output.")
    if row.get("sweep") != sweep:
        raise ConfigError(
            f"{where} was made with other settings or folders. Choose another --output."
        )
    return row


def _digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:12]


def _key(image: str) -> bytes:
    return hashlib.blake2b(os.fsencode(Path(image).absolute()), digest_size=12).digest()
