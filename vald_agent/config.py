"""Settings, and the presets that fill them in."""

import logging
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
    model_validator,
)
from pydantic_settings import (
    BaseSettings,
    InitSettingsSource,
    NoDecode,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from vald_agent.errors import ConfigError, one_line, refuse_unknown
from vald_agent.text_files import key_name, read_toml

LOCAL = "local/"
CONSENSUS = "consensus"
DEFAULT_PROMPT = "provide a short description of the image"
REFUSAL = "I couldn't get a reliable reading of that attachment. Please try another picture."
DEFAULT_FILE = Path("vald.toml")
MAX_PIXELS = 250_000_000
MAX_BYTES = 200_000_000

Preset = Literal["fast", "detect", "strict", "paper", "off"]
OnFlagged = Literal["repair", "block", "review", "monitor"]

_PAPERS_VIEWS = ("crop", "mask", "jpeg", "blur")
# The fields that presets change, as `fast` has them.
_FAST: dict[str, Any] = {
    "evidence": False,
    "early_detector": "probe",
    "late_detection": "never",
    "restore_passing": True,
    "always_use_views": False,
    "view_style": "restored",
    "view_strength": "firm",
    "views": 2,
    "max_views": 5,
    "consensus_rule": "supported",
    "consolidator": CONSENSUS,
    "consolidator_sees_original": False,
}
PRESETS: dict[str, dict[str, Any]] = {
    "fast": {},
    "detect": {"restore_passing": False},
    "strict": {"always_use_views": True, "view_strength": "firmest", "views": 3, "max_views": 7},
    "paper": {
        "evidence": True,
        "early_detector": "views",
        "late_detection": "always",
        "restore_passing": False,
        "view_style": "paper",
        "views": 10,
        "consensus_rule": "central",
        "consolidator": LOCAL + "HuggingFaceTB/SmolLM2-360M-Instruct",
        "consolidator_sees_original": True,
    },
    "off": {"early_detector": "none", "restore_passing": False},
}

# What settings that were stored for version 0.1 mean now.
_RENAMED_VALUES = {("view_style", "composed"): "restored", ("consensus_rule", "brief"): "supported"}
_RETIRED = {"detector_model", "view_crop", "view_rotation", "view_scale", "view_quality"}


def _preset_value(name: str, fields: dict[str, Any]) -> Any:
    return (_FAST | PRESETS[fields["preset"]])[name]


def _by_preset(name: str) -> Any:
    return Field(default_factory=lambda fields: _preset_value(name, fields))


def _most_views(fields: dict[str, Any]) -> int:
    """The paper asks for all of its views at once."""
    fixed = fields["view_style"] == "paper"
    return int(max(fields["views"], 0 if fixed else _preset_value("max_views", fields)))


def _odd(size: int) -> int:
    if size % 2 == 0:
        raise ValueError("must be odd")
    return size


def _split_commas(value: object) -> object:
    if isinstance(value, str):
        return [item.strip(" \"'") for item in value.strip("[] ").split(",") if item.strip()]
    return value


def _fold(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


Name = Annotated[str, Field(min_length=1)]
Share = Annotated[float, Field(gt=0, le=1)]
Quality = Annotated[int, Field(ge=1, le=100)]
AnyCase = BeforeValidator(_fold)
Commas = BeforeValidator(_split_commas)


class Config(BaseSettings):
    """Keywords win over `VALD_*` variables, then the config file, then the preset.

    docs/configuration.md describes each field.
    """

    model_config = SettingsConfigDict(
        env_prefix="VALD_", env_ignore_empty=True, frozen=True, str_strip_whitespace=True
    )

    preset: Annotated[Preset, AnyCase] = "fast"
    config_file: Path | None = None
    seed: NonNegativeInt | None = None
    evidence: bool = _by_preset("evidence")

    vlm: Name = LOCAL + "HuggingFaceTB/SmolVLM-500M-Instruct"
    vlm_api_base: str | None = None
    vlm_api_key: SecretStr | None = None
    max_tokens: PositiveInt | None = None
    tiling: bool = False
    device: Name = "auto"
    dtype: Annotated[Literal["auto", "float32", "bfloat16", "float16"], AnyCase] = "auto"

    early_detector: Annotated[Literal["probe", "views", "none"], AnyCase] = _by_preset(
        "early_detector"
    )
    calibration: Path | None = None
    late_detection: Annotated[Literal["always", "borderline", "never"], AnyCase] = _by_preset(
        "late_detection"
    )
    embedder: Name = "sentence-transformers/all-MiniLM-L6-v2"

    restore_passing: bool = _by_preset("restore_passing")
    max_side: Annotated[int, Field(ge=64)] = 2600
    always_use_views: bool = _by_preset("always_use_views")
    view_style: Annotated[Literal["restored", "paper"], AnyCase] = _by_preset("view_style")
    view_strength: Annotated[Literal["firm", "firmest"], AnyCase] = _by_preset("view_strength")
    views: PositiveInt = _by_preset("views")
    max_views: PositiveInt = Field(default_factory=_most_views)
    view_size: Annotated[int, Field(ge=64)] = 512
    view_kinds: Annotated[tuple[str, ...], NoDecode, Commas, Field(min_length=1)] = _PAPERS_VIEWS
    crop_share: Share = 0.95
    mask_share: Share = 0.1
    jpeg_quality: Quality = 30
    blur_kernel: Annotated[int, Field(ge=3), AfterValidator(_odd)] = 9

    consensus_rule: Annotated[str, AnyCase] = _by_preset("consensus_rule")
    entailment_model: Name = "MoritzLaurer/mDeBERTa-v3-base-mnli-xnli"
    consolidator: Name = _by_preset("consolidator")
    consolidator_sees_original: bool = _by_preset("consolidator_sees_original")
    check_consolidator: bool = True
    consolidator_api_base: str | None = None
    consolidator_api_key: SecretStr | None = None
    consolidator_max_tokens: PositiveInt | None = None
    prompt_version: Annotated[str, AnyCase, Field(pattern=r"^v\d+$")] | None = None
    prompt_file: Path | None = None

    max_calls: PositiveInt | None = None
    max_concurrency: PositiveInt = 4
    timeout: PositiveFloat = 120
    deadline: PositiveFloat = 300
    retries: NonNegativeInt = 2
    max_pixels: PositiveInt = MAX_PIXELS
    max_bytes: PositiveInt = MAX_BYTES
    max_pages: PositiveInt = 50

    on_flagged: Annotated[OnFlagged, AnyCase] = "repair"
    attachments: Annotated[Literal["block", "unchecked"], AnyCase] = "block"
    refusal: Name = REFUSAL
    verdict_store: Name | None = None
    allowed_hosts: Annotated[tuple[str, ...], NoDecode, Commas] = ()
    fetch_timeout: PositiveFloat = 10
    max_fetch_bytes: PositiveInt = 50_000_000

    upstream: Name | None = None
    allowed_origins: Annotated[tuple[str, ...], NoDecode, Commas] = ()
    flagged_folder: Path | None = None
    max_flagged_bytes: PositiveInt = 1_000_000_000
    server_api_key: SecretStr | None = None
    max_body_bytes: PositiveInt = 50_000_000
    max_pictures: PositiveInt = 32
    max_queue: PositiveInt = 64

    def __init__(self, **fields: Any) -> None:
        try:
            super().__init__(**fields)
        except (ValidationError, SettingsError) as error:
            raise ConfigError(f"Bad setting: {one_line(error)}") from None

    def replace(self, **fields: Any) -> Self:
        """A copy with some fields changed. What a preset filled in follows a new preset."""
        return type(self)(**self.model_dump(include=self.model_fields_set) | fields)

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        path = (env_settings() | init_settings()).get("config_file")
        in_file = _read_file(Path(path or DEFAULT_FILE)) if path or DEFAULT_FILE.exists() else {}
        return init_settings, env_settings, InitSettingsSource(settings_cls, in_file)

    @model_validator(mode="before")
    @classmethod
    def _known_settings(cls, fields: dict[str, Any]) -> dict[str, Any]:
        refuse_unknown(fields.keys() - _RETIRED, cls.model_fields, "setting")
        if retired := ", ".join(sorted(fields.keys() & _RETIRED)):
            logging.getLogger("vald_agent").warning(
                "These settings no longer do anything, and can be removed: %s.", retired
            )
        return {
            name: _RENAMED_VALUES.get((name, str(_fold(value))), value)
            for name, value in fields.items()
            if name not in _RETIRED
        }

    @model_validator(mode="after")
    def _views_fit(self) -> Self:
        if "views" in self.model_fields_set and self.max_views < self.views:
            raise ValueError(f"max_views ({self.max_views}) is less than views ({self.views})")
        return self


def _read_file(path: Path) -> dict[str, Any]:
    fields = {key_name(name): value for name, value in read_toml(path).items()}
    for name in ("calibration", "prompt_file"):
        if isinstance(fields.get(name), str):
            fields[name] = path.parent / Path(fields[name]).expanduser()
    return fields
