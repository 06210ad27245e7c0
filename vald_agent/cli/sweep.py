"""Showing a sweep as it goes."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import typer

from vald_agent.cli.output import (
    complain,
    plain,
    print_json,
    say,
    scores_of,
    verdict_of,
    with_progress,
)
from vald_agent.config import DEFAULT_PROMPT, Config
from vald_agent.errors import ConfigError, ImageError
from vald_agent.reports.run_report import explain, run_report
from vald_agent.result import Result
from vald_agent.sweeps.journal import open_journal
from vald_agent.sweeps.listing import list_sweep
from vald_agent.sweeps.on_ray import rows_on_ray
from vald_agent.sweeps.worker import Row, Task, Worker
from vald_agent.text_files import check_writable, write_whole
from vald_agent.vald import Vald


@dataclass
class Sweep:
    config: Config
    task: Task
    prompt: str | None
    actors: int | None
    gpus: float

    def run(
        self,
        paths: list[Path] | None,
        manifests: list[Path] | None,
        output: Path | None,
        report: Path | None,
        as_json: bool,
    ) -> None:
        given = (paths or [], manifests or [])
        if not any(given):
            raise ConfigError("Name a picture, a folder or a manifest.")
        # Listed twice rather than held, so that memory does not grow with the sweep.
        if not (total := sum(1 for _ in list_sweep(*given))):
            raise ImageError(
                f"There are no pictures in {', '.join(map(str, [*given[0], *given[1]]))}."
            )
        if report:
            check_writable(report)
        vald, tally, kept = Vald(self.config), Counter[str](), list[Row]()
        opening = open_journal(output, self.config, self.task, self.prompt) if output else None
        with opening or nullcontext() as journal:
            left = journal.remaining(list_sweep(*given)) if journal else list_sweep(*given)
            total -= journal.resumed if journal else 0
            for row in with_progress(self._rows(vald, left), "Pictures", total):
                tally[row.get("verdict", "failed")] += 1
                if journal:
                    journal.write(row)
                elif report:
                    kept.append(row)
                if as_json:
                    print_json(row)
                elif "error" in row or not journal:
                    _show(row)
        if report:
            write_whole(report, self._report(vald, journal.rows() if journal else kept))
        if journal and not as_json:
            counts = [f"{count} {verdict}" for verdict, count in sorted(tally.items())]
            say(f"{output}: {', '.join([*counts, f'{journal.resumed} done before'])}.")
        raise typer.Exit(int("failed" in tally))

    def _report(self, vald: Vald, rows: Iterable[Row]) -> str:
        explained = [
            explain(name, vald.parts.load(name), Result.model_validate(row), self.config)
            for row in rows
            if "error" not in row and Path(name := row["image"]).exists()
        ]
        return run_report(explained, self.prompt or DEFAULT_PROMPT)

    def _rows(self, vald: Vald, paths: Iterator[Path]) -> Iterator[Row]:
        if not self.actors:
            return Worker(vald, self.task, self.prompt).rows((str(path), path) for path in paths)
        # Here a bad model name is one line, and the weights are downloaded once.
        vald.parts.warm(answers=False)
        return rows_on_ray(paths, self.config, self.task, self.prompt, self.actors, self.gpus)


def _show(row: Row) -> None:
    name = row["image"]
    if error := row.get("error"):
        complain(error if name in error else f"{name}: {error}")
        return
    result = Result.model_validate(row)
    say(plain(name, "bold"), verdict_of(result), scores_of(result))
    for line in (result.answer or "").splitlines():
        say(" ", line)
    if result.explanation:
        say(" ", plain(result.explanation, "dim"))
