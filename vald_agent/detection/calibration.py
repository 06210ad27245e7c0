"""The calibration file: thresholds, and exactly what they were measured on."""

import hashlib
import json
from collections.abc import Mapping
from functools import cache, cached_property
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, FiniteFloat, model_validator

from vald_agent.config import DEFAULT_PROMPT
from vald_agent.detection.consistency import VIEW_DISTANCE
from vald_agent.detection.signals import SIGNALS
from vald_agent.errors import ConfigError, one_line
from vald_agent.result import Record, Score
from vald_agent.text_files import read_text, write_whole

FORMAT_VERSION = 1

Subject = dict[str, Any]
"""The settings to which a threshold belongs."""

_SIGNALS = {"probe": set(SIGNALS), "views": {VIEW_DISTANCE}}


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

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.limits.keys() != _SIGNALS.get(self.subject.get("detector", "")):
            raise ValueError("its thresholds are not those of its detector")
        return self

    @cached_property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:12]

    def judge(self, signals: Mapping[str, float]) -> list[Score]:
        return [
            Score(name=name, value=value, **self.limits[name].model_dump())
            for name, value in signals.items()
        ]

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
