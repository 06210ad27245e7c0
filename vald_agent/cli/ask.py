"""`vald ask` and `vald scan`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from vald_agent.cli import options
from vald_agent.cli.output import (
    complain,
    plain,
    print_json,
    say,
    scores_of,
    verdict_of,
    with_progress,
)
from vald_agent.errors import ImageError, ModelError

if TYPE_CHECKING:
    from vald_agent.result import Result


def ask(
    context: typer.Context,
    paths: options.Paths,
    prompt: options.Prompt = None,
    vlm: options.Vlm = None,
    consolidator: options.Consolidator = None,
    preset: options.Preset = None,
    max_tokens: options.MaxTokens = None,
    config_file: options.ConfigFile = None,
    calibration: options.CalibrationFile = None,
    seed: options.Seed = None,
    settings: options.Settings = None,
    as_json: options.Json = False,
) -> None:
    """Answer about each picture, and repair the answer if the picture was tampered with."""
    config = options.read_config(context)
    from vald_agent.vald import Vald

    vald = Vald(config)
    _for_each(paths, lambda path: vald.ask(path, prompt), as_json)


def scan(
    context: typer.Context,
    paths: options.Paths,
    vlm: options.Vlm = None,
    consolidator: options.Consolidator = None,
    preset: options.Preset = None,
    max_tokens: options.MaxTokens = None,
    config_file: options.ConfigFile = None,
    calibration: options.CalibrationFile = None,
    seed: options.Seed = None,
    settings: options.Settings = None,
    as_json: options.Json = False,
) -> None:
    """Check each picture for tampering, without answering."""
    config = options.read_config(context)
    from vald_agent.vald import Vald

    _for_each(paths, Vald(config).scan, as_json)


def _for_each(paths: list[Path], work: Callable[[Path], "Result"], as_json: bool) -> None:
    failed = False
    for path in with_progress(options.list_pictures(paths), "Pictures"):
        try:
            result = work(path)
        except (ImageError, ModelError) as error:
            failed = True
            if as_json:
                print_json({"image": str(path), "error": str(error)})
            else:
                complain(str(error) if str(path) in str(error) else f"{path}: {error}")
        else:
            if as_json:
                print_json({"image": str(path), **result.model_dump(mode="json")})
            else:
                _show(path, result)
    raise typer.Exit(int(failed))


def _show(path: Path, result: "Result") -> None:
    say(plain(path, "bold"), verdict_of(result), scores_of(result))
    for line in (result.answer or "").splitlines():
        say(" ", line)
    if result.explanation:
        say(" ", plain(result.explanation, "dim"))
