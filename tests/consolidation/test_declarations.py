import pytest

from vald_agent.consolidation.declarations import Declared, declarations

SCHEMA = {
    "type": "object",
    "properties": {
        "a": {"type": "integer", "description": "Pixels from the left"},
        "kind": {"anyOf": [{"enum": ["car hire", "car rental"]}, {"type": "null"}]},
    },
}
OTHER = {"name": "pay", "parameters": {"properties": {"a": {"description": "Euros"}}}}


@pytest.mark.parametrize(
    "tool",
    [
        {"type": "function", "function": {"name": "act", "parameters": SCHEMA}},
        {"name": "act", "input_schema": SCHEMA},
        {"functionDeclarations": [{"name": "act", "parameters": SCHEMA}]},
        {"toolSpec": {"name": "act", "inputSchema": {"json": SCHEMA}}},
    ],
)
def test_a_field_is_found_in_its_own_tool_in_any_providers_form(tool):
    assert declarations([OTHER, tool], "act") == {
        "a": Declared("Pixels from the left"),
        "kind": Declared(is_enum=True),
    }
    assert declarations([OTHER, tool], "pay") == {"a": Declared("Euros")}


def test_a_key_with_two_meanings_is_left_out():
    assert declarations([SCHEMA], "").keys() == {"a", "kind"}
    assert declarations([SCHEMA, OTHER], "").keys() == {"kind"}


@pytest.mark.parametrize("properties", [None, ["a"], {"a": True}, {"a": {"description": {}}}])
def test_a_misshapen_schema_declares_nothing(properties):
    found = declarations([3, {"name": "act", "properties": properties}], "act")
    assert found.get("a", Declared()) == Declared()
