"""Flags that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Context, Option

from vald_agent.errors import ConfigError, ImageError
from vald_agent.text_files import key_name

if TYPE_CHECKING:
    from vald_agent.config import Config

Prompt = Annotated[str | None, Option(help="What to ask. By default, for a short description.")]
Json = Annotated[bool, Option("--json", help="Print JSON, one line for each record.")]

Vlm = Annotated[str | None, Option(help="local/<hub id or folder>, or any LiteLLM model.")]
Consolidator = Annotated[str | None, Option(help="A model as for --vlm, or consensus.")]
Preset = Annotated[str | None, Option(help="fast (default), detect, strict, paper or off.")]
MaxTokens = Annotated[int | None, Option(help="The longest answer.")]
ConfigFile = Annotated[Path | None, Option("--config", help="Settings. By default, ./vald.toml.")]
CalibrationFile = Annotated[Path | None, Option(help="A file from `vald calibrate`.")]
Seed = Annotated[int | None, Option(help="Replay a run. Never fix it in production.")]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="NAME=VALUE", help="Any other setting. Repeatable.")
]


def read_config(context: Context) -> "Config":
    """From each of the command's flags that is named like a setting."""
    from vald_agent.config import Config

    flags = context.params
    fields = {k: v for k, v in flags.items() if k in Config.model_fields and v is not None}
    for setting in flags.get("settings") or ():
        name, equals, value = setting.partition("=")
        if not equals:
            raise ConfigError(f"--set takes NAME=VALUE, not {setting}.")
        fields[key_name(name.strip())] = value
    config = Config(**fields)
    show_only_download_progress()
    return config


def list_pictures(paths: list[Path]) -> list[Path]:
    from vald_agent.images.folders import find_pictures

    if not (found := list(find_pictures(paths))):
        raise ImageError(f"There are no pictures in {', '.join(map(str, paths))}.")
    return found


def show_only_download_progress() -> None:
    from huggingface_hub.utils.tqdm import are_progress_bars_disabled, enable_progress_bars
    from transformers.utils.logging import disable_progress_bar

    if not are_progress_bars_disabled():
        disable_progress_bar()  # This turns off the hub's bars too.
        enable_progress_bars()
