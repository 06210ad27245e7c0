"""Plots, as pictures to embed."""

import base64
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from vald_agent.evaluation.experiment import CLEAN
from vald_agent.evaluation.metrics import Cell

_STYLE: Any = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}


def detector_plot(title: str, cells: Sequence[Cell]) -> str:
    """One detector's ROC under each attack, beside its scores."""
    with rc_context(_STYLE):
        figure = Figure(figsize=(10, 3.8), layout="constrained")
        figure.suptitle(title)
        curves, scores = figure.subplots(1, 2)
        _draw_curves(curves, cells)
        _draw_scores(scores, cells)
        buffer = io.BytesIO()
        figure.savefig(buffer, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"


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
