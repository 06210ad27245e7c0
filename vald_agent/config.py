"""Settings, and the presets that fill them in."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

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
ViewKind = Literal["crop", "mask", "jpeg", "blur"]
ConsensusRule = Literal["brief", "central"]
Action = Literal["repair", "block", "review", "monitor"]

# What each preset changes. The fields' own defaults are `fast`.
PRESETS: dict[str, dict[str, Any]] = {
    "fast": {},
    "detect": {"restore_passing": False},
    "paper": {
        "restore_passing": False,
        "early_detector": "views",
        "view_style": "paper",
        "views": 10,
        "max_views": 10,
        "late_detection": "always",
        "consensus_rule": "central",
        "consolidator": LOCAL + "HuggingFaceTB/SmolLM2-360M-Instruct",
        "evidence": True,
    },
    "strict": {
        "always_use_views": True,
        "views": 3,
        "max_views": 7,
        "view_strength": "firmest",
        "view_scale": (0.35, 0.5),
        "view_quality": (25, 40),
        "late_detection": "never",
    },
    "off": {"early_detector": "none", "restore_passing": False},
}


def _ascending(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError("the lower bound comes first")
    return bounds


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
ShareRange = Annotated[tuple[Share, Share], NoDecode, Commas, AfterValidator(_ascending)]
QualityRange = Annotated[tuple[Quality, Quality], NoDecode, Commas, AfterValidator(_ascending)]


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
    evidence: bool = False

    vlm: Name = LOCAL + "HuggingFaceTB/SmolVLM-500M-Instruct"
    vlm_api_base: str | None = None
    vlm_api_key: SecretStr | None = None
    max_tokens: PositiveInt | None = None
    tiling: bool = False
    device: Name = "auto"
    dtype: Annotated[Literal["auto", "float32", "bfloat16", "float16"], AnyCase] = "auto"

    early_detector: Annotated[Literal["probe", "views", "none"], AnyCase] = "probe"
    detector_model: Name = LOCAL + "HuggingFaceTB/SmolVLM-256M-Instruct"
    calibration: Path | None = None
    late_detection: Annotated[Literal["always", "borderline", "never"], AnyCase] = "borderline"
    embedder: Name = "sentence-transformers/all-MiniLM-L6-v2"

    restore_passing: bool = True
    max_side: Annotated[int, Field(ge=64)] = 2600
    always_use_views: bool = False
    view_style: Annotated[Literal["composed", "restored", "paper"], AnyCase] = "composed"
    view_strength: Annotated[Literal["firm", "firmest"], AnyCase] = "firm"
    views: PositiveInt = 2
    max_views: PositiveInt = 5
    view_size: Annotated[int, Field(ge=64)] = 512
    view_crop: ShareRange = (0.92, 0.98)
    view_rotation: Annotated[float, Field(ge=0, le=45)] = 3.0
    view_scale: ShareRange = (0.45, 0.6)
    view_quality: QualityRange = (35, 50)
    view_kinds: Annotated[tuple[ViewKind, ...], NoDecode, Commas, Field(min_length=1)] = get_args(
        ViewKind
    )
    crop_share: Share = 0.95
    mask_share: Share = 0.1
    jpeg_quality: Quality = 30
    blur_kernel: Annotated[int, Field(ge=3), AfterValidator(_odd)] = 9

    consensus_rule: Annotated[ConsensusRule, AnyCase] = "brief"
    entailment_model: Name = "MoritzLaurer/mDeBERTa-v3-base-mnli-xnli"
    consolidator: Name = CONSENSUS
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

    on_flagged: Annotated[Action, AnyCase] = "repair"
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
    def _refuse_unknown(cls, fields: dict[str, Any]) -> dict[str, Any]:
        refuse_unknown(fields, cls.model_fields, "setting")
        return fields

    @model_validator(mode="after")
    def _apply_preset(self) -> Self:
        # Written past the model's bookkeeping, so `model_fields_set` stays what the user chose.
        chosen, values = self.model_fields_set, self.__dict__
        values |= {k: v for k, v in PRESETS[self.preset].items() if k not in chosen}
        if "max_views" not in chosen:
            fixed = self.view_style == "paper"
            values["max_views"] = self.views if fixed else max(self.views, self.max_views)
        elif "views" not in chosen:
            values["views"] = min(self.views, self.max_views)
        if self.max_views < self.views:
            raise ValueError(f"max_views ({self.max_views}) is less than views ({self.views})")
        return self


def _read_file(path: Path) -> dict[str, Any]:
    fields = {key_name(name): value for name, value in read_toml(path).items()}
    for name in ("calibration", "prompt_file"):
        if isinstance(fields.get(name), str):
            fields[name] = path.parent / Path(fields[name]).expanduser()
    return fields
