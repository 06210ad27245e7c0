"""An experiment's results for other programs. What a model wrote stays text in each."""

import csv
import io
import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

from vald_agent.evaluation.metrics import Summary

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")  # noqa: RUF001


def as_json_lines(records: Iterable[dict[str, Any]]) -> str:
    return "".join(json.dumps(record) + "\n" for record in records)


def as_csv(records: Sequence[dict[str, Any]]) -> str:
    buffer = io.StringIO()
    buffer.write("\ufeff")  # Without it, Excel misreads accents.
    writer = csv.DictWriter(buffer, list(records[0]), quoting=csv.QUOTE_NONNUMERIC)
    writer.writeheader()
    writer.writerows({name: _inert(value) for name, value in row.items()} for row in records)
    return buffer.getvalue()


def as_markdown(summaries: Iterable[Summary]) -> str:
    lines = []
    for table, rows in summaries:
        lines += [f"## {_escaped(table.title)}", ""]
        if rows:
            grid = [map(_escaped, rows[0]), ["---"] * len(rows[0])]
            grid += [map(_escaped, row.values()) for row in rows]
            lines += [*(f"| {' | '.join(cells)} |" for cells in grid), ""]
    return "\n".join(lines)


def _inert(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&]", r"\\\g<0>", " ".join(text.split()))
