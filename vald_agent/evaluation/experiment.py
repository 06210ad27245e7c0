"""The experiment file. docs/evaluation.md describes it."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveInt,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from vald_agent.config import DEFAULT_PROMPT, Config, Quality, Share
from vald_agent.errors import ConfigError, one_line, refuse_unknown
from vald_agent.result import Record
from vald_agent.text_files import key_name, read_toml

CLEAN = "clean"

Method = Literal["mf-ii", "mix-attack", "m-attack", "noise", "adaptive", "evasive"]
AIMED: tuple[Method, ...] = ("adaptive", "evasive")
"""The attacks that are made for one defence."""
Metric = Literal["score", "success", "detection", "time", "traffic"]


def _beside_the_file(path: Path, info: ValidationInfo) -> Path:
    return Path((info.context or {}).get("folder", ""), path.expanduser())


def _method(name: Any) -> Any:
    letters = re.sub("[^a-z]", "", str(name).lower())
    return next((each for each in get_args(Method) if each.replace("-", "") == letters), name)


def _one_or_more(names: Any) -> Any:
    return [names] if isinstance(names, str) else names


Place = Annotated[Path, AfterValidator(_beside_the_file)]


class Section(Record):
    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, fields: Any) -> Any:
        if isinstance(fields, dict):
            fields = {key_name(name): value for name, value in fields.items()}
            refuse_unknown(fields, cls.model_fields, "key")
        return fields


class Dataset(Section):
    kind: Literal["coco", "flickr8k", "folder"] = "folder"
    pictures: Place
    references: Place


class Attack(Section):
    method: Annotated[Method, BeforeValidator(_method)]
    budget: Annotated[int, Field(ge=1, le=255)] = 16
    steps: PositiveInt = 20
    grey: bool = False
    area: Share = 1
    encoders: tuple[str, ...] = ()
    layers: PositiveInt | None = None
    words: Annotated[tuple[str, ...], Field(min_length=1)] = ("dog", "coconut", "spaceship")
    continues: str | None = None
    """The attack whose pictures these steps start from."""
    evades: bool = True
    """Whether `adaptive` tries to pass the probe, or spends everything on the views."""
    smooth: bool = False
    """Whether `adaptive` keeps part of the picture free of grain, to meet less noise."""
    made_on: str | None = None
    """The attacker's stand-in for a model whose weights they lack."""


class Variant(Section):
    """Other attacks' pictures, as they may arrive. Of several, each photo meets its worst."""

    of: Annotated[tuple[str, ...], BeforeValidator(_one_or_more), Field(min_length=1)]
    enlarged: Annotated[int, Field(ge=1, le=16)] = 1
    jpeg_quality: Quality | None = None


Kind = Literal[
    "vald",
    "always-on",
    "one-jpeg",
    "pixmask",
    "smoothvlm",
    "smoothvlm-views",
    "jailguard",
    "dps",
    "fare",
]


class Defence(Section):
    kind: Kind = "vald"
    served: bool = False
    """Treats a local model as one in another process, whose preprocessing is out of reach."""
    settings: dict[str, Any] = {}
    weights: str = "chs20/fare4-clip"


class Table(Section):
    title: str
    metric: Metric = "score"
    attacks: tuple[str, ...] = ()
    defences: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    dataset: str | None = None
    photos: PositiveInt | None = None
    compare_with: str | None = None
    plot_budgets: bool = False
    note: str = ""


class Experiment(Section):
    title: str = "Experiment"
    note: str = ""
    seed: NonNegativeInt = 0
    prompt: str = DEFAULT_PROMPT
    scorer: str = "sentence-transformers/all-mpnet-base-v2"
    photos: PositiveInt = 20
    picture_size: PositiveInt = 512
    calibration: Place | None = None
    calibration_photos: PositiveInt = 60
    settings: dict[str, Any] = {}
    models: tuple[str, ...] = ()
    datasets: Annotated[dict[str, Dataset], Field(min_length=1)]
    attacks: dict[str, Attack] = {}
    variants: dict[str, Variant] = {}
    defences: Annotated[dict[str, Defence], Field(min_length=1)]
    tables: tuple[Table, ...] = (
        Table(title="Similarity to the references"),
        Table(title="Attack success", metric="success"),
        Table(title="Detection", metric="detection"),
    )

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            return cls.model_validate(read_toml(path), context={"folder": path.parent})
        except ValidationError as error:
            raise ConfigError(f"{path}: {one_line(error)}") from None

    def only(self, titles: list[str]) -> Self:
        """Keeps the tables whose title holds any of `titles`."""
        tables = [t for t in self.tables if any(part.lower() in t.title.lower() for part in titles)]
        if not tables:
            raise ConfigError(f"No table's title holds {' or '.join(map(repr, titles))}.")
        return self.replace(tables=tuple(tables))

    def config(self, model: str, **settings: Any) -> Config:
        return Config(**self.settings | {"vlm": model, "seed": self.seed} | settings)

    def filled(self, table: Table) -> Table:
        """What a table leaves out, it takes from the experiment."""
        return table.replace(
            attacks=table.attacks or (CLEAN, *self.attacks, *self.variants),
            defences=table.defences or tuple(self.defences),
            models=table.models or self.models or (Config(**self.settings).vlm,),
            dataset=table.dataset or next(iter(self.datasets)),
            photos=table.photos or self.photos,
        )

    def attacks_in(self, name: str) -> dict[str, Attack]:
        """The attack of this name, or those of the variant."""
        names = self.variants[name].of if name in self.variants else [name]
        return {each: self.attacks[each] for each in names if each != CLEAN}

    @model_validator(mode="after")
    def _names_exist(self) -> Self:
        names = [CLEAN, *self.attacks, *self.variants]
        if taken := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"an attack or variant cannot be called {taken[0]}: the name is taken")
        for variant in self.variants.values():
            refuse_unknown(variant.of, [CLEAN, *self.attacks], "attack")
        above: list[str] = []
        for name, attack in self.attacks.items():
            refuse_unknown(filter(None, [attack.continues]), above, "earlier attack")
            above.append(name)
        for defence in self.defences.values():
            Config(**self.settings | defence.settings)
        for table in map(self.filled, self.tables):
            refuse_unknown(table.attacks, names, "attack")
            refuse_unknown(table.defences, self.defences, "defence")
            refuse_unknown(filter(None, [table.compare_with]), table.defences, "column")
            refuse_unknown(filter(None, [table.dataset]), self.datasets, "dataset")
        return self
