"""The page that explains single runs, for the `--report` of `vald ask` and `vald scan`."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from vald_agent.detection.consistency import VIEW_DISTANCE
from vald_agent.detection.divergence import DIVERGENCE
from vald_agent.detection.signals import SIGNALS
from vald_agent.images.pdf import Pdf
from vald_agent.images.picture import Picture
from vald_agent.located import marked
from vald_agent.parts import Parts
from vald_agent.reports.html import render, thumbnail
from vald_agent.result import PictureCheck, Result, Score
from vald_agent.views import Views, shrink

MOST_SHOWN = 100
"""Pictures and pages. Any more would make a page too heavy to open, so the rest get a line each."""
_SIDE = 480

_MEANINGS = {name: signal.meaning for name, signal in SIGNALS.items()} | {
    VIEW_DISTANCE: "How far the model's reading of the picture moves when the picture is "
    "cropped, masked, compressed or blurred.",
    DIVERGENCE: "How much the model's answers to the picture and to its views differ.",
}


class Line(NamedTuple):
    name: str
    result: Result | None
    error: str | None
    sha256: str | None

    @property
    def verdict(self) -> str:
        return self.result.verdict if self.result else "failed"

    @property
    def scores(self) -> list[Score]:
        checks = self.result.pictures if self.result else []
        return [score for check in checks for score in check.scores]

    @property
    def urgency(self) -> tuple[bool, bool, float]:
        ratios = (score.value / score.threshold for score in self.scores if score.threshold)
        return self.verdict == "suspect", self.verdict == "repaired", max(ratios, default=0)


class Shown(NamedTuple):
    check: PictureCheck
    picture: str
    """With its flagged regions marked."""
    restored: str | None
    views: list[str]


Reader = Callable[[Line], Picture | Pdf | None]
"""Gives a line's picture again, unless it has since been moved or changed."""


def run_report(
    rows: Iterable[Mapping[str, Any]], read: Reader, parts: Parts, prompt: str | None
) -> str:
    """The most suspicious pictures come first, and are shown in full."""
    lines = sorted(map(_line, rows), key=lambda line: line.urgency, reverse=True)
    explained, room = [], MOST_SHOWN
    for line in lines:
        if room > 0 and line.result and (found := read(line)):
            explained.append((line, _shown(found, line.result, parts)))
            room -= len(line.result.pictures)
    used = {score.name for line in lines for score in line.scores}
    used |= {DIVERGENCE for line in lines if line.result and line.result.late_score}
    return render(
        "run",
        title="What happened to each picture",
        prompt=prompt,
        counts=Counter(line.verdict for line in lines),
        meanings={name: meaning for name, meaning in _MEANINGS.items() if name in used},
        explained=explained,
        lines=lines,
    )


def _line(row: Mapping[str, Any]) -> Line:
    result = None if "error" in row else Result.model_validate(row)
    return Line(row["image"], result, row.get("error"), row.get("sha256"))


def _shown(found: Picture | Pdf, result: Result, parts: Parts) -> list[Shown]:
    """A result holds no pixels, but its seed gives the copies again."""
    from vald_agent.detection.regions import flagged_regions

    pages = (page.render() for page in found.pages) if isinstance(found, Pdf) else [found]
    config, shown = parts.config, []
    for picture, check in zip(pages, result.pictures, strict=True):
        # Only a run that asked a model sized its copies for one.
        views = Views(picture, config, result.seed or 0, parts.fit if result.usage.calls else None)
        firm = check.flagged or parts.always_use_views
        voted = (
            [views[index] for index in range(len(result.views))] if firm or not check.page else []
        )
        restored = None
        if not voted and config.view_style == "restored" and (firm or config.restore_passing):
            restored = thumbnail((views[0] if firm else views.light).picture.image, _SIDE)
        image = marked(shrink(picture.image, _SIDE), flagged_regions(picture.image, check.scores))
        copies = [thumbnail(view.picture.image) for view in voted]
        shown.append(Shown(check, thumbnail(image, _SIDE), restored, copies))
    return shown
