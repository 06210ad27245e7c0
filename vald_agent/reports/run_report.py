"""The page that explains single runs, for the `--report` of `vald ask` and `vald scan`."""

from typing import NamedTuple

from vald_agent.images.pdf import Pdf
from vald_agent.images.picture import Picture
from vald_agent.parts import Parts
from vald_agent.reports.html import render, thumbnail
from vald_agent.result import Result
from vald_agent.views import Views


class Explained(NamedTuple):
    name: str
    result: Result
    pictures: list[str]
    views: list[list[str]]
    """For each view, the copy of each flagged picture."""


def explain(name: str, found: Picture | Pdf, result: Result, parts: Parts) -> Explained:
    """A result holds no pixels, but its seed gives the views again."""
    pages = (page.render() for page in found.pages) if isinstance(found, Pdf) else [found]
    pictures, shown = [], [list[str]() for _ in result.views]
    for picture, check in zip(pages, result.pictures, strict=True):
        pictures.append(thumbnail(picture.image, 480))
        views = Views(picture, parts.config, result.seed or 0, parts.fit)
        if check.flagged or parts.always_use_views or not check.page:
            for index, copies in enumerate(shown):
                copies.append(thumbnail(views[index].picture.image))
    return Explained(name, result, pictures, shown)


def run_report(runs: list[Explained], prompt: str | None) -> str:
    return render("run", title="What happened to each picture", runs=runs, prompt=prompt)
