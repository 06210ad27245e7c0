"""The `vald` command. Its commands import their machinery late, so that `--help` is quick."""

import sys

import typer

from vald_agent.cli import ask, attack, bench, calibrate, demo, evaluate, restore, serve
from vald_agent.cli.output import complain
from vald_agent.errors import ConfigError, ValdError, one_line

app = typer.Typer(
    help="Keep a vision-language model's answers right when the picture has been tampered with.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    demo.demo,
    ask.ask,
    ask.scan,
    restore.restore,
    calibrate.calibrate,
    attack.attack,
    evaluate.evaluate,
    bench.bench,
    serve.serve,
):
    app.command()(command)


def main() -> None:
    try:
        app()
    except (ValdError, OSError) as error:
        complain(one_line(error, 1000))
        sys.exit(2 if isinstance(error, ConfigError) else 1)
