"""`vald evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

from vald_agent.cli import options
from vald_agent.cli.output import plain, print_json, print_table, say, with_progress


def evaluate(
    file: Annotated[Path, typer.Argument(help="An experiment file.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="By default, results/<file's name>.")
    ] = None,
    cache: Annotated[Path, typer.Option(help="Finished work, shared between runs.")] = Path(
        ".vald_cache"
    ),
    only: Annotated[
        list[str] | None, typer.Option("--table", help="Only tables whose title holds this.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Run an experiment: attack photos, compare defences and write a report."""
    from vald_agent.evaluation.experiment import Experiment

    experiment = Experiment.load(file).only(only or [""])
    options.show_only_download_progress()
    from vald_agent.evaluation.runner import Runner
    from vald_agent.reports.experiment_report import write_reports

    folder = output or Path("results", file.stem)
    folder.mkdir(parents=True, exist_ok=True)
    runner = Runner(experiment, cache)
    measured = runner.run(lambda trials: with_progress(trials, "Trials"))
    for table, rows in write_reports(runner, measured, folder):
        if as_json:
            print_json({"title": table.title, "rows": rows})
        elif rows:
            say(plain(table.title, "bold"))
            print_table(list(rows[0]), (list(row.values()) for row in rows))
            say()
    if not as_json:
        say(f"Wrote {folder / 'report.html'}, with the data beside it.")
