"""`vald ask` and `vald scan`."""

from pathlib import Path
from typing import Annotated

import typer

from vald_agent.cli import options

Paths = Annotated[
    list[Path] | None,
    typer.Argument(help="Pictures, folders, or CSV or JSON Lines manifests.", readable=False),
]
Manifests = Annotated[
    list[Path] | None,
    typer.Option("--manifest", help="A table of pictures, or one path to a line."),
]
Output = Annotated[
    Path | None, typer.Option("--output", "-o", help="Append rows here, and resume from it.")
]
Report = Annotated[Path | None, typer.Option(help="Write an HTML page on each picture.")]
Actors = Annotated[int | None, typer.Option("--ray", min=1, help="Run on this many Ray actors.")]
Gpus = Annotated[float, typer.Option("--ray-gpus", min=0, help="GPUs for each actor.")]


def ask(
    context: typer.Context,
    paths: Paths = None,
    prompt: options.Prompt = None,
    vlm: options.Vlm = None,
    consolidator: options.Consolidator = None,
    preset: options.Preset = None,
    max_tokens: options.MaxTokens = None,
    config_file: options.ConfigFile = None,
    calibration: options.CalibrationFile = None,
    seed: options.Seed = None,
    settings: options.Settings = None,
    manifests: Manifests = None,
    output: Output = None,
    report: Report = None,
    actors: Actors = None,
    gpus: Gpus = 0,
    as_json: options.Json = False,
) -> None:
    """Answer about each picture, and repair the answer if the picture was tampered with."""
    config = options.read_config(context)
    from vald_agent.cli.sweep import Sweep

    Sweep(config, "ask", prompt, actors, gpus).run(paths, manifests, output, report, as_json)


def scan(
    context: typer.Context,
    paths: Paths = None,
    vlm: options.Vlm = None,
    consolidator: options.Consolidator = None,
    preset: options.Preset = None,
    max_tokens: options.MaxTokens = None,
    config_file: options.ConfigFile = None,
    calibration: options.CalibrationFile = None,
    seed: options.Seed = None,
    settings: options.Settings = None,
    manifests: Manifests = None,
    output: Output = None,
    report: Report = None,
    actors: Actors = None,
    gpus: Gpus = 0,
    as_json: options.Json = False,
) -> None:
    """Check each picture for tampering, without answering."""
    config = options.read_config(context)
    from vald_agent.cli.sweep import Sweep

    Sweep(config, "scan", None, actors, gpus).run(paths, manifests, output, report, as_json)
