"""Plots, as pictures to embed."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from vald_agent.evaluation.experiment import CLEAN
from vald_agent.evaluation.metrics import Cell

_STYLE: Any = {
    "svg.hashsalt": "vald",
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def detector_plot(title: str, cells: Sequence[Cell]) -> bytes:
    """One detector's ROC under each attack, beside its scores."""
    with rc_context(_STYLE):
        figure = Figure(figsize=(10, 3.8), layout="constrained")
        figure.suptitle(title)
        curves, scores = figure.subplots(1, 2)
        _draw_curves(curves, cells)
        _draw_scores(scores, cells)
        return _as_svg(figure)


def budget_plot(title: str, cells: Sequence[Cell], budgets: Mapping[str, int]) -> bytes:
    """Each defence's share of the clean score, against the budget of each attack."""
    with rc_context(_STYLE):
        figure = Figure(figsize=(6.5, 4), layout="constrained")
        axes, defences = figure.subplots(), dict.fromkeys(cell.defence for cell in cells)
        for number, defence in enumerate(defences):
            own = (c for c in cells if c.defence == defence and c.attack in budgets)
            points = sorted((budgets[c.attack], c.kept.value, c.kept.low, c.kept.high) for c in own)
            budget, kept, low, high = np.array(points).T
            nudged = budget * 1.02 ** (number - (len(defences) - 1) / 2)
            bars = 100 * np.abs([kept - low, high - kept])
            axes.errorbar(nudged, 100 * kept, bars, fmt="o-", elinewidth=0.7, label=defence)
        axes.set_xscale("log")
        axes.minorticks_off()
        axes.set_xticks(ticks := sorted(set(budgets.values())), map(str, ticks))
        axes.set(title=title, xlabel="budget, of 255", ylabel="% of the clean score kept")
        axes.set_ylim(bottom=min(axes.get_ylim()[0], 0))
        figure.legend(loc="outside right center", frameon=False)
        return _as_svg(figure)


def _as_svg(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None})
    return buffer.getvalue()


def _draw_curves(axes: Axes, cells: Sequence[Cell]) -> None:
    axes.plot([0, 1], [0, 1], ":", color="grey", label="chance")
    for row, cell in enumerate(cells):
        if curve := cell.curve:
            label = f"{cell.attack} (area {curve.area:.2f})"
            axes.plot(curve.false_alarms, curve.recall, color=_colour(row, cell), label=label)
    axes.set(xlabel="clean photos flagged", ylabel="attacked photos flagged")
    axes.legend(loc="lower right", frameon=False)


def _draw_scores(axes: Axes, cells: Sequence[Cell]) -> None:
    for row, cell in enumerate(cells):
        spread = np.linspace(-0.2, 0.2, len(cell.suspicions))
        axes.scatter(cell.suspicions, row + spread, s=16, color=_colour(row, cell))
    axes.axvline(1, color="black", linewidth=1)
    axes.set_yticks(range(len(cells)), [cell.attack for cell in cells])
    axes.set_xlabel("score ÷ threshold (flagged right of the line)")
    axes.invert_yaxis()


def _colour(row: int, cell: Cell) -> str:
    return "grey" if cell.attack == CLEAN else f"C{row % 10}"
