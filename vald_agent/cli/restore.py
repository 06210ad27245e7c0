"""`vald restore`."""

from pathlib import Path
from typing import Annotated

import typer

from vald_agent.cli import options
from vald_agent.cli.ask import Actors, Gpus, Manifests, Paths


def restore(
    context: typer.Context,
    output: Annotated[
        Path, typer.Option("--output", "-o", help="A new folder, or one to resume in.")
    ],
    paths: Paths = None,
    preset: options.Preset = None,
    config_file: options.ConfigFile = None,
    calibration: options.CalibrationFile = None,
    seed: options.Seed = None,
    settings: options.Settings = None,
    manifests: Manifests = None,
    actors: Actors = None,
    gpus: Gpus = 0,
    as_json: options.Json = False,
) -> None:
    """Write a restored copy of each picture: light if it passes, firm if it is flagged."""
    config = options.read_config(context)
    from vald_agent.cli.sweep import Sweep

    Sweep(config, "restore", None, actors, gpus).restore(paths, manifests, output, as_json)
