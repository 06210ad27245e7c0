"""Keeps a vision-language model's answers right when the picture has been tampered with."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from vald_agent.otlp import keep_langsmith_key_home

if TYPE_CHECKING:
    from vald_agent.config import Config
    from vald_agent.errors import ConfigError, ImageError, ModelError, ValdError
    from vald_agent.graph.request import Flagged
    from vald_agent.images.load import load_image
    from vald_agent.integrations.chat_model import ChatVald
    from vald_agent.integrations.middleware import ValdMiddleware
    from vald_agent.integrations.redaction import hide_pictures
    from vald_agent.result import Result
    from vald_agent.vald import Vald, build_graph

__all__ = [
    "ChatVald",
    "Config",
    "ConfigError",
    "Flagged",
    "ImageError",
    "ModelError",
    "Result",
    "Vald",
    "ValdError",
    "ValdMiddleware",
    "build_graph",
    "hide_pictures",
    "load_image",
]

# Imported on first use, so that `vald --help` does not wait for LangGraph.
_HOMES = {
    "config": ["Config"],
    "errors": ["ConfigError", "ImageError", "ModelError", "ValdError"],
    "graph.request": ["Flagged"],
    "images.load": ["load_image"],
    "integrations.chat_model": ["ChatVald"],
    "integrations.middleware": ["ValdMiddleware"],
    "integrations.redaction": ["hide_pictures"],
    "result": ["Result"],
    "vald": ["Vald", "build_graph"],
}

keep_langsmith_key_home()


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
