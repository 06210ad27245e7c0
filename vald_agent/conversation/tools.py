"""A request's tools: their schemas, and which of them the provider itself would run."""

from collections.abc import Mapping, Sequence
from typing import Any

# Tools of these types are run by the caller. The provider runs any other.
_CALLERS_TYPES = (
    *("function", "custom", "namespace", "object", "computer", "bash", "text_editor", "memory"),
    *("local_shell", "apply_patch"),
)
# Where tools have no type, these keys declare the caller's own.
_DECLARATIONS = {
    *("name", "title", "toolSpec", "cachePoint"),
    *("function_declarations", "functionDeclarations", "computer_use", "computerUse"),
}


def schemas_in(options: Mapping[str, Any]) -> list[Any]:
    return [options.get("tools"), options.get("response_format")]


def provider_runs_any(tools: Sequence[Any]) -> bool:
    """Whether asking twice could make the provider search, run code or call a server twice."""
    return any(_provider_runs(tool) for tool in tools if isinstance(tool, Mapping))


def _provider_runs(tool: Mapping[str, Any]) -> bool:
    if kind := tool.get("type"):
        return not str(kind).startswith(_CALLERS_TYPES)
    keys = {key for key, value in tool.items() if value is not None}
    return not keys & {"name", "title"} and not keys <= _DECLARATIONS
