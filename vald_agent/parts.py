"""The models and detectors that a configuration names, each loaded on first use."""

from functools import cached_property
from typing import Any, TypedDict, Unpack

from vald_agent.config import CONSENSUS, Config
from vald_agent.consolidation.claims import PromptKind
from vald_agent.consolidation.templates import ConsolidationPrompt, load_prompt
from vald_agent.detection.early import Detector
from vald_agent.detection.selection import Selection, build_detector, select_calibration
from vald_agent.images.load import Source, load_picture
from vald_agent.images.picture import Picture
from vald_agent.models import catalog
from vald_agent.models.protocols import Embedder, Model


class Supplied(TypedDict, total=False):
    """Objects that stand in for what the configuration would load."""

    vlm: Model
    consolidator: Model
    embedder: Embedder
    detector: Detector


class Parts:
    def __init__(self, config: Config, **supplied: Unpack[Supplied]) -> None:
        self.config = config
        self.__dict__.update(supplied)
        self._supplied = set(supplied)
        # Read now, so that a bad template fails before the first attack does.
        kinds: tuple[PromptKind, ...] = ("caption", "question")
        self.prompts: dict[PromptKind, ConsolidationPrompt] = {
            kind: load_prompt(kind, config) for kind in kinds
        }

    @classmethod
    def from_fields(cls, config: Config | None, fields: dict[str, Any]) -> "Parts":
        """Keywords are Config's fields, where a model may also be given as an object."""
        supplied: Any = {
            name: value
            for name, value in fields.items()
            if name in Supplied.__optional_keys__ and not isinstance(value, str | None)
        }
        settings = {name: value for name, value in fields.items() if name not in supplied}
        settings |= {
            name: getattr(part, "name", type(part).__name__)
            for name, part in supplied.items()
            if name != "detector"
        }
        if config is None or settings:
            config = config.replace(**settings) if config else Config(**settings)
        return cls(config, **supplied)

    @cached_property
    def vlm(self) -> Model:
        return catalog.load_vlm(self.config)

    @cached_property
    def consolidator(self) -> Model | None:
        wanted = self.config.consolidator.lower() != CONSENSUS
        return catalog.load_consolidator(self.config) if wanted else None

    @cached_property
    def embedder(self) -> Embedder:
        return catalog.load_embedder(self.config.embedder)

    @cached_property
    def selection(self) -> Selection:
        return Selection(None) if "detector" in self._supplied else select_calibration(self.config)

    @cached_property
    def detector(self) -> Detector | None:
        calibration = self.selection.calibration
        return build_detector(calibration, self.config, lambda: self.vlm) if calibration else None

    @property
    def is_hosted(self) -> bool:
        return "vlm" not in self._supplied and not catalog.is_local(self.config.vlm)

    @property
    def always_use_views(self) -> bool:
        return self.config.always_use_views or not self.selection.lets_pictures_skip

    def model_names(self) -> dict[str, str]:
        names = self.config.model_dump(include={"vlm", "consolidator", "embedder"})
        calibration = self.selection.calibration
        return names | ({"detector": calibration.subject["model"]} if calibration else {})

    def load(
        self, source: Source, name: str = "The picture", *, open_paths: bool = True
    ) -> Picture:
        limits = self.config.model_dump(include={"max_pixels", "max_bytes"})
        return load_picture(source, name=name, open_paths=open_paths, **limits)

    def warm(self, *, answers: bool = True) -> None:
        """Loads now what the first clean and the first flagged picture would wait for."""
        defended = self.config.early_detector != "none" or self.config.always_use_views
        needed = ["vlm", *(["consolidator", "embedder"] if defended else [])] if answers else []
        for name in ["selection", *needed, "detector"]:
            getattr(self, name)
