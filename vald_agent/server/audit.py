"""What the operator learns of each picture: a log line, and the file itself if it was flagged."""

import json
import logging
import os
import re
import threading
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from vald_agent.config import Config
from vald_agent.images.export import encode
from vald_agent.images.picture import Picture
from vald_agent.result import PictureCheck

picture_log = logging.getLogger("vald_agent.server.pictures")

_KEPT_NAME = re.compile(r"[0-9a-f]{64}\.(png|jpg)")


class Audit:
    def __init__(self, config: Config) -> None:
        folder = config.flagged_folder
        self._kept = FlaggedFolder(folder, config.max_flagged_bytes) if folder else None

    def checked(self, request_id: str, picture: Picture, check: PictureCheck) -> None:
        _log(
            request_id,
            sha256=check.sha256,
            flagged=check.flagged,
            action=check.action,
            scores={score.name: _finite(score.value) for score in check.scores},
            thresholds={score.name: _finite(score.threshold) for score in check.scores},
        )
        if self._kept and check.flagged:
            try:
                self._kept.add(picture)
            except OSError as error:  # A full disk must not fail the request.
                logging.getLogger("vald_agent").warning("Cannot keep a flagged picture: %s", error)

    def unchecked(self, request_id: str, cause: str) -> None:
        """`cause` is a word of ours, never text from the request."""
        _log(request_id, unchecked=cause)


class FlaggedFolder:
    """Past its limit, the oldest pictures go. Files that we did not name are left alone."""

    def __init__(self, folder: Path, limit: int) -> None:
        self._folder, self._limit, self._lock = folder.expanduser(), limit, threading.Lock()
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        ours = [file for file in self._folder.iterdir() if _KEPT_NAME.fullmatch(file.name)]
        oldest_first = sorted(ours, key=lambda file: file.stat().st_mtime)
        self._sizes = {file: file.stat().st_size for file in oldest_first}

    def add(self, picture: Picture) -> None:
        # Lossless, so that a scan of the folder sees the pixels that were flagged.
        content = picture.file or encode(picture.image, "PNG", compress_level=1)
        file = self._folder / f"{picture.sha256}.{'jpg' if content[:1] == bytes([255]) else 'png'}"
        with self._lock:
            if len(content) > self._limit or (file in self._sizes and file.exists()):
                return
            self._sizes.pop(file, None)
            excess = sum(self._sizes.values()) + len(content) - self._limit
            while excess > 0:
                oldest = next(iter(self._sizes))
                oldest.unlink(missing_ok=True)
                excess -= self._sizes.pop(oldest)
            self._sizes[file] = len(content)
            with open(file, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as stream:
                stream.write(content)


def _log(request_id: str, **fields: Any) -> None:
    when = datetime.now(UTC).isoformat(timespec="milliseconds")
    picture_log.info("%s", json.dumps({"time": when, "request_id": request_id, **fields}))


def _finite(value: float | None) -> float | None:
    """JSON has no NaN."""
    return value if value is not None and abs(value) < float("inf") else None
