"""The calibration file: thresholds, and exactly what they were measured on."""

import hashlib
import json
from functools import cache, cached_property
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, FiniteFloat, model_validator

from vald_agent.config import DEFAULT_PROMPT
from vald_agent.detection.consistency import VIEW_DISTANCE
from vald_agent.detection.noise import NET_VERSION
from vald_agent.detection.signals import CALIBRATED
from vald_agent.errors import ConfigError, one_line
from vald_agent.result import Record, Score
from vald_agent.text_files import read_text, write_whole

FORMAT_VERSION = 1

Subject = dict[str, Any]
"""The settings to which a threshold belongs."""

PROBE: Subject = {"detector": "probe", "noise_net": NET_VERSION}
"""It reads the picture alone, so its thresholds hold for every model."""

_SIGNALS = {"probe": set(CALIBRATED), "views": {VIEW_DISTANCE}}


class Limits(Record):
    threshold: FiniteFloat
    far_out: FiniteFloat


class LateCalibration(Record):
    subject: Subject
    prompt_kind: str
    prompt: str | None = Field(None, exclude_if=lambda prompt: prompt is None)
    pictures: int
    threshold: FiniteFloat

    def holds_for(self, prompt: str) -> bool:
        """Files from version 0.1 name only the prompt's kind, of which we know the default."""
        return prompt == (
            self.prompt or (DEFAULT_PROMPT if self.prompt_kind == "caption" else None)
        )


class Calibration(Record):
    format_version: Literal[1] = 1
    subject: Subject
    pictures: int
    false_alarm_rate: float
    supported_rate: tuple[float, float]
    """A 95% interval for the true false-alarm rate, given the size of the sample."""
    limits: dict[str, Limits]
    late: LateCalibration | None = None
    set_aside: list[str] = Field([], exclude_if=lambda hashes: not hashes)
    """The SHA-256 of each picture that scored too far above the others to be taken for clean."""
    recall: float | None = Field(None, exclude_if=lambda recall: recall is None)
    """The share of trial attacks that these thresholds flagged."""

    @property
    def is_outdated(self) -> bool:
        """Whether it was made for an earlier probe."""
        return self.subject.get("detector") == "probe" and self.subject != PROBE

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        needed = _SIGNALS.get(self.subject.get("detector", ""))
        if self.limits.keys() != needed and not self.is_outdated:
            raise ValueError("its thresholds are not those of its detector")
        return self

    @cached_property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:12]

    def judge(self, score: Score) -> Score:
        limits = self.limits.get(score.name)
        return score.replace(**limits.model_dump()) if limits else score

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            fields = json.loads(read_text(path))
            version = fields.get("format_version") if isinstance(fields, dict) else None
            if version != FORMAT_VERSION:
                raise ValueError(
                    f"format_version is {version}; this release reads {FORMAT_VERSION}"
                )
            return cls.model_validate(fields)
        except ValueError as error:
            raise ConfigError(f"Cannot use {path} as a calibration: {one_line(error)}") from None

    def save(self, path: Path) -> None:
        write_whole(path, self.model_dump_json(indent=2) + "\n")


@cache
def shipped_calibrations() -> list[Calibration]:
    entries = files("vald_agent.calibrations").iterdir()
    found = sorted((entry for entry in entries if entry.name.endswith(".json")), key=str)
    return [Calibration.model_validate_json(entry.read_bytes()) for entry in found]
