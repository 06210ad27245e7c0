"""`vald serve`."""

from typing import Annotated

import typer

from vald_agent.cli import options
from vald_agent.errors import needs_extra


def serve(
    context: typer.Context,
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    host: Annotated[
        str, typer.Option(help="Any address but loopback needs VALD_SERVER_API_KEY.")
    ] = "127.0.0.1",
    vlm: options.Vlm = None,
    consolidator: options.Consolidator = None,
    preset: options.Preset = None,
    max_tokens: options.MaxTokens = None,
    config_file: options.ConfigFile = None,
    calibration: options.CalibrationFile = None,
    settings: options.Settings = None,
) -> None:
    """Serve the defended model over OpenAI's API."""
    config = options.read_config(context)
    with needs_extra("serve"):
        from vald_agent.server import run

    run.serve(config, host, port)
