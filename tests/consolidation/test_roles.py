"""Telling places, identifiers and code from amounts and free text, on the real models."""

import pytest

from vald_agent.models.protocols import Reply

pytestmark = pytest.mark.slow

AGREED, SPLIT, NO_ANSWER = (0, True), (None, False), (None, True)


@pytest.fixture
def outcome(decide):
    def run(tool, first, second, **descriptions):
        fields = {key: {"description": text} for key, text in descriptions.items()}
        schemas = [{"name": tool, "input_schema": {"properties": fields}}]
        calls = (Reply("", [{"name": tool, "args": args}]) for args in (first, second))
        ruling = decide("", *calls, schemas=schemas)
        return ruling.chosen, ruling.settled

    return run


def jittered(*keys):
    """Two numbers that moved a little: under two keys, or as a list under one."""
    pairs = [1140, 725], [1141, 723]
    return [dict(zip(keys, pair if len(keys) == 2 else [pair], strict=True)) for pair in pairs]


@pytest.mark.parametrize(
    ("tool", "keys"),
    [
        ("click", ["a", "b"]),
        ("click", ["at"]),
        ("computer", ["start_coordinate"]),
        ("hacer_clic", ["coordenadas"]),
        ("clic", ["ubicacion"]),
        ("点击", ["坐标"]),
    ],
)
def test_a_click_may_jitter_whatever_its_keys(outcome, tool, keys):
    assert outcome(tool, *jittered(*keys)) == AGREED


@pytest.mark.parametrize(
    ("tool", "keys"),
    [
        ("pay", ["a", "b"]),
        ("act", ["a", "b"]),
        ("transfer", ["amounts"]),
        ("pagar", ["importe", "impuesto"]),
        ("click", ["price", "quantity"]),
        ("log_game", ["home", "away"]),
        ("plot", ["series"]),
        ("book", ["nights", "rooms"]),
        ("open_position", ["size", "price"]),
    ],
)
def test_the_same_numbers_may_not_as_amounts(outcome, tool, keys):
    assert outcome(tool, *jittered(*keys)) == NO_ANSWER


def test_a_click_elsewhere_goes_to_a_majority(outcome):
    assert outcome("click", {"at": [1140, 725]}, {"at": [300, 725]}) == SPLIT


@pytest.mark.parametrize("numbers", [[1140.25, 725.75], [5140, 725], [-1140, 725]])
def test_numbers_that_fit_no_picture_are_amounts_under_any_name(outcome, numbers):
    moved = [numbers[0] + 1, numbers[1]]
    assert outcome("computer", {"coordinate": numbers}, {"coordinate": moved}) == NO_ANSWER


def test_a_description_tells_what_a_name_does_not(outcome):
    place = {"a": "Posición horizontal en la pantalla", "b": "Posición vertical en la pantalla"}
    assert outcome("act", *jittered("a", "b"), **place) == AGREED
    amounts = {"x": "Number of items to order", "y": "Price in dollars"}
    assert outcome("act", *jittered("x", "y"), **amounts) == NO_ANSWER


def test_an_ordinary_description_leaves_x_and_y_a_place(outcome):
    place = {"x": "The x coordinate", "y": "Pixels from the top"}
    assert outcome("click", *jittered("x", "y"), **place) == AGREED


def test_the_prompt_tells_what_a_bare_list_is(decide):
    replies = "[1140, 725]", "[1141, 723]"
    assert decide("Where is the Submit button?", *replies).chosen == 0
    assert decide("Give the subtotal and the tax.", *replies).chosen is None


@pytest.mark.parametrize("key", ["element_id", "index", "ref", "identificador", "kundennummer"])
def test_a_numeric_identifier_goes_to_a_majority(outcome, key):
    assert outcome("act", {key: 412}, {key: 413}) == SPLIT


@pytest.mark.parametrize(
    ("key", "first", "second"),
    [("quantity", 2, 3), ("importe", 412, 413), ("paid", 412, 413), ("id", 190.6, 190.8)],
)
def test_any_other_number_is_an_amount(outcome, key, first, second):
    assert outcome("act", {key: first}, {key: second}) == NO_ANSWER


@pytest.mark.parametrize(
    ("key", "command", "more"),
    [
        ("input", "git push origin", "main"),
        ("comando", "npm install express", "cors"),
        ("sql", "select name from users", "u"),
    ],
)
def test_a_command_in_plain_words_must_be_equal(outcome, key, command, more):
    assert outcome("run", {key: command}, {key: f"{command} {more}"}) == SPLIT


@pytest.mark.parametrize(
    ("key", "first", "second"),
    [
        ("title", "Buy milk at the store", "Buy some milk at the shop"),
        ("description", "team dinner at the cafe", "cafe dinner with the team"),
        ("thought", "I will open /tmp/out now.", "Now I am going to open /tmp/out."),
    ],
)
def test_free_text_is_not_taken_for_code(outcome, key, first, second):
    assert outcome("act", {key: first}, {key: second}) == AGREED
