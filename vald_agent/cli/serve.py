"""`vald serve`."""

from typing import Annotated

import typer

from vald_agent.cli import options
from vald_agent.errors import ConfigError, needs_extra


def serve(
    context: typer.Context,
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    host: Annotated[
        str, typer.Option(help="Any address but loopback needs VALD_SERVER_API_KEY.")
    ] = "127.0.0.1",
    upstream: Annotated[
        str | None, typer.Option(help="Be a gateway to this provider. Leave /v1 off.")
    ] = None,
    vlm: options.Vlm = None,
    consolidator: options.Consolidator = None,
    preset: options.Preset = None,
    max_tokens: options.MaxTokens = None,
    config_file: options.ConfigFile = None,
    calibration: options.CalibrationFile = None,
    settings: options.Settings = None,
) -> None:
    """Run a gateway in front of a provider, or serve a defended model."""
    if upstream and vlm:
        raise ConfigError("Give --upstream or --vlm, not both: a gateway's clients name the model.")
    config = options.read_config(context)
    with needs_extra("serve"):
        from vald_agent.server import run

    run.serve(config, host, port)
