"""The models and detectors that a configuration names, each loaded on first use."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from vald_agent.config import CONSENSUS, Config
from vald_agent.consolidation.ballot import Entailment
from vald_agent.detection.early import Detector
from vald_agent.detection.selection import Selection, build_detector, select_calibration
from vald_agent.images.decode import SIGNATURE_BYTES, has_signature
from vald_agent.images.load import Source, file_of, holds_pixels, load_picture
from vald_agent.images.pdf import Pdf, is_pdf, read_pdf
from vald_agent.images.picture import Picture
from vald_agent.models import catalog
from vald_agent.models.protocols import Embedder, Model
from vald_agent.views import Fit


@dataclass(frozen=True)
class Supplied:
    """Objects that stand in for what the configuration would load."""

    vlm: Model | None = None
    consolidator: Model | None = None
    embedder: Embedder | None = None
    entailment: Entailment | None = None
    detector: Detector | None = None


# The setting in which each supplied object's name is recorded.
_NAMED_IN = {
    "vlm": "vlm",
    "consolidator": "consolidator",
    "embedder": "embedder",
    "entailment": "entailment_model",
    "detector": None,
}


class Parts:
    def __init__(self, config: Config, supplied: Supplied | None = None) -> None:
        self.config, self._supplied = config, supplied or Supplied()

    @classmethod
    def from_fields(cls, config: Config | None, fields: dict[str, Any]) -> "Parts":
        """Keywords are Config's fields, where a model may also be given as an object."""
        objects = {
            name: value
            for name, value in fields.items()
            if name in _NAMED_IN and not isinstance(value, str | None)
        }
        settings = {name: value for name, value in fields.items() if name not in objects}
        settings |= {
            setting: getattr(part, "name", type(part).__name__)
            for name, part in objects.items()
            if (setting := _NAMED_IN[name])
        }
        if config is None or settings:
            config = config.replace(**settings) if config else Config(**settings)
        return cls(config, Supplied(**objects))

    @cached_property
    def vlm(self) -> Model:
        return self._supplied.vlm or catalog.load_vlm(self.config)

    @cached_property
    def consolidator(self) -> Model | None:
        if self.config.consolidator.lower() == CONSENSUS:
            return None
        return self._supplied.consolidator or catalog.load_consolidator(self.config)

    @cached_property
    def embedder(self) -> Embedder:
        return self._supplied.embedder or catalog.load_embedder(self.config.embedder)

    @cached_property
    def entailment(self) -> Entailment:
        return self._supplied.entailment or catalog.load_entailment(self.config.entailment_model)

    @cached_property
    def selection(self) -> Selection:
        return Selection(None) if self._supplied.detector else select_calibration(self.config)

    @cached_property
    def detector(self) -> Detector | None:
        if calibration := self.selection.calibration:
            return build_detector(calibration, self.config, lambda: self.vlm)
        return self._supplied.detector

    @cached_property
    def fit(self) -> Fit | None:
        """None for a model whose preprocessing is out of reach."""
        local = catalog.is_local(self.config.vlm)
        return catalog.load_preprocessor(self.config).model_input if local else None

    @property
    def is_hosted(self) -> bool:
        return not self._supplied.vlm and not catalog.is_local(self.config.vlm)

    @property
    def always_use_views(self) -> bool:
        return self.config.always_use_views or not self.selection.lets_pictures_skip

    def model_names(self) -> dict[str, str]:
        names = self.config.model_dump(include={"vlm", "consolidator", "embedder"})
        calibration = self.selection.calibration
        return names | (
            {"detector": calibration.subject.get("model", "probe")} if calibration else {}
        )

    def load(
        self, source: Source, name: str = "The picture", *, open_paths: bool = True
    ) -> Picture:
        limits = self.config.model_dump(include={"max_pixels", "max_bytes"})
        return load_picture(source, name=name, open_paths=open_paths, **limits)

    def read(
        self, source: Source | Pdf, name: str = "The picture", *, open_paths: bool = True
    ) -> Picture | Pdf:
        """As `load`, where a PDF may come too."""
        found, name = self.open(source, name, open_paths=open_paths)
        return found if isinstance(found, Pdf) else self.load(found, name)

    def open(
        self, source: Source | Pdf, name: str, *, open_paths: bool
    ) -> tuple[Source | Pdf, str]:
        """With its name. A picture's file is read into bytes, and not decoded."""
        if isinstance(source, Pdf) or holds_pixels(source):
            return source, name
        content, name = file_of(source, name, self.config.max_bytes, open_paths=open_paths)
        is_document = is_pdf(content) and not has_signature(content[:SIGNATURE_BYTES])
        return self.read_pdf(content, name) if is_document else content, name

    def read_pdf(self, content: bytes, name: str) -> Pdf:
        return read_pdf(
            content, name, **self.config.model_dump(include={"max_pages", "max_pixels"})
        )

    def warm(self, *, answers: bool = True) -> None:
        """Loads now what the first clean and the first flagged picture would wait for."""
        defended = self.config.early_detector != "none" or self.config.always_use_views
        voting = ["consolidator", "embedder", "entailment"] if defended else []
        for name in ["selection", *(["vlm", *voting] if answers else []), "detector"]:
            getattr(self, name)
