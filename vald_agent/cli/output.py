"""Writing to the terminal. Text from files and models is never read as markup or escapes."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Column, Table
from rich.text import Text

if TYPE_CHECKING:
    from vald_agent.result import Result

T = TypeVar("T")

out = Console(highlight=False)
err = Console(highlight=False, stderr=True)

_COLOURS = {"clean": "green", "repaired": "yellow", "suspect": "red", "unchecked": "blue"}
_UNPRINTABLE = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(value: object, style: str = "") -> Text:
    return Text(_UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(value)), style)


def say(*pieces: str | Text) -> None:
    out.print(*(plain(p) if isinstance(p, str) else p for p in pieces), soft_wrap=True)


def complain(message: str) -> None:
    err.print(plain(message, "red"), soft_wrap=True)


def print_json(record: dict[str, Any]) -> None:
    print(json.dumps(record), flush=True)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(
        *(Column(plain(text), overflow="fold") for text in headings),
        box=None,
        header_style="bold",
        pad_edge=False,
    )
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else plain(cell) for cell in row))
    out.print(table)


def verdict_of(result: "Result") -> Text:
    return plain(result.verdict, f"bold {_COLOURS[result.verdict]}")


def scores_of(result: "Result") -> Text:
    pieces = (
        f"{s.name} {s.value:.3g} {'>' if s.flagged else '≤'} {s.threshold or 0:.3g}"
        + (f" in {s.region} at {s.scale:g}×" if s.flagged and s.region else "")
        for check in result.pictures
        for s in check.scores
    )
    return plain(", ".join(pieces), "dim")


def with_progress(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(
        *columns,
        console=err,
        transient=True,
        disable=not err.is_terminal,
        redirect_stdout=out.is_terminal,  # Redirected, piped results would go to the terminal.
    ) as progress:
        yield from progress.track(items, total, description=description)
