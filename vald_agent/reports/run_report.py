"""The page that explains single runs, for `vald ask --report`."""

from typing import NamedTuple

from vald_agent.images.picture import Picture
from vald_agent.parts import Parts
from vald_agent.reports.html import render, thumbnail
from vald_agent.result import Result
from vald_agent.views import Views


class Explained(NamedTuple):
    name: str
    result: Result
    picture: str
    views: list[str]


def explain(name: str, picture: Picture, result: Result, parts: Parts) -> Explained:
    """A result holds no pixels, but its seed gives the views again."""
    views = Views(picture, parts.config, result.seed or 0, parts.fit)
    shown = [thumbnail(views[index].picture.image) for index in range(len(result.views))]
    return Explained(name, result, thumbnail(picture.image, 480), shown)


def run_report(runs: list[Explained], prompt: str) -> str:
    return render("run", title="What happened to each picture", runs=runs, prompt=prompt)
