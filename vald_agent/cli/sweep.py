"""Showing a sweep as it goes."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from itertools import chain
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
from vald_agent.images.pdf import Pdf
from vald_agent.images.picture import Picture
from vald_agent.reports.run_report import Line, run_report
from vald_agent.result import Result
from vald_agent.sweeps.copies import JOURNAL, Copies, lies_in
from vald_agent.sweeps.journal import open_journal
from vald_agent.sweeps.listing import list_sweep
from vald_agent.sweeps.on_ray import rows_on_ray
from vald_agent.sweeps.worker import Row, Task, Worker, content_hash
from vald_agent.text_files import check_writable, write_whole
from vald_agent.vald import Vald

Listing = Callable[[], Iterator[Path]]
"""Listed afresh rather than held, so that memory does not grow with the sweep."""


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
        if report:
            check_writable(report)
        worker = Worker(Vald(self.config), self.task, self.prompt)
        self._sweep(worker, _listing(paths, manifests), output, report, as_json)

    def restore(
        self, paths: list[Path] | None, manifests: list[Path] | None, folder: Path, as_json: bool
    ) -> None:
        # What lies in the folder is never an original, so no original can be overwritten.
        pictures = _listing(paths, manifests, outside=folder)
        sources = chain(filter(Path.is_dir, paths or []), (path.parent for path in pictures()))
        worker = Worker(Vald(self.config), self.task, copies=Copies.of(sources, folder))
        self._sweep(worker, pictures, folder / JOURNAL, None, as_json)

    def _sweep(
        self,
        worker: Worker,
        pictures: Listing,
        output: Path | None,
        report: Path | None,
        as_json: bool,
    ) -> None:
        tally, kept = Counter[str](), list[Row]()
        with open_journal(output, worker) if output else nullcontext() as journal:
            left = journal.remaining(pictures()) if journal else pictures()
            total = sum(1 for _ in (journal.remaining(pictures()) if journal else pictures()))
            for row in with_progress(self._rows(worker, left), "Pictures", total):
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
            write_whole(report, self._report(worker.vald, journal.rows() if journal else kept))
        if journal and not as_json:
            counts = [f"{count} {verdict}" for verdict, count in sorted(tally.items())]
            say(f"{output}: {', '.join([*counts, f'{journal.resumed} done before'])}.")
        raise typer.Exit(int("failed" in tally))

    def _report(self, vald: Vald, rows: Iterable[Row]) -> str:
        def read(line: Line) -> Picture | Pdf | None:
            with suppress(ImageError):
                found = vald.parts.read(Path(line.name).absolute())
                return found if content_hash(found) == line.sha256 else None
            return None

        prompt = (self.prompt or DEFAULT_PROMPT) if self.task == "ask" else None
        return run_report(rows, read, vald.parts, prompt)

    def _rows(self, worker: Worker, paths: Iterator[Path]) -> Iterator[Row]:
        if not self.actors:
            # Absolute, so that a file called ~x.jpg is not looked for in a home folder.
            return worker.rows((str(path), path.absolute()) for path in paths)
        # Here a bad model name is one line, and the weights are downloaded once.
        worker.vald.parts.warm(answers=False)
        return rows_on_ray(paths, worker, self.actors, self.gpus)


def _listing(
    paths: list[Path] | None, manifests: list[Path] | None, outside: Path | None = None
) -> Listing:
    def pictures() -> Iterator[Path]:
        found = list_sweep(paths or [], manifests or [])
        return (path for path in found if not (outside and lies_in(path, outside)))

    if not (given := ", ".join(map(str, [*(paths or []), *(manifests or [])]))):
        raise ConfigError("Name a picture, a folder or a manifest.")
    # To the end, so that a bad line in a manifest stops the sweep before it starts.
    if not sum(1 for _ in pictures()):
        where = f" outside {outside}, which is for the copies" if outside else ""
        raise ImageError(f"There are no pictures in {given}{where}.")
    return pictures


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
