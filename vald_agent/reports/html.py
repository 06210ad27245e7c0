"""Rendering pages, in which every value is escaped and nothing is fetched."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from vald_agent.images.export import to_data_url, to_file
from vald_agent.views import shrink

_pages = Environment(
    loader=PackageLoader("vald_agent.reports"), autoescape=True, undefined=StrictUndefined
)


def render(page: str, **values: Any) -> str:
    return _pages.get_template(f"{page}.html.jinja").render(**values)


def thumbnail(image: Image.Image, longest: int = 320) -> str:
    return to_data_url(*to_file(shrink(image, longest), None, lossy=True))
