import pytest
from hypothesis import given
from hypothesis import strategies as st

from vald_agent.consolidation.figures import figures_in, rivals, unmatched
from vald_agent.consolidation.words import statements

ODD_TEXTS = st.lists(st.sampled_from([*"0123456789.,:/- $€年\n", "May", "\ud800", "²", "٣"])).map(
    "".join
)


def clash(first, second):
    here, there = figures_in(first), figures_in(second)
    return rivals(unmatched(here, there), unmatched(there, here))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("1,250", "1250"),
        ("12.50", "12.5"),
        ("EUR 190.60", "190,60 €"),
        ("1 250,50 Euro", "€1,250.50"),
        ("$5", "5 dollars"),
        ("190美元", "US$190"),
        ("12kg", "12 kilograms"),
        ("50 km/h", "50 kilometers per hour"),
        ("March 3rd, 2024", "3. März 2024"),
        ("3 de abril de 2024", "03/04/2024"),
        ("2024年4月3日", "2024-04-03"),
        ("2:30 PM", "14:30"),
        ("INV-2041", "inv2041"),
    ],
)
def test_one_figure_matches_however_it_is_written(first, second):
    [here], [there] = figures_in(first), figures_in(second)
    assert here.matches(there)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("190.60", "190.80"),
        ("73.50", "-73.50"),
        ("0.125", "125"),
        ("$12.50", "€12.50"),
        ("CA$40", "USD 40"),
        ("50 mg", "50 ml"),
        ("30°C", "30 °F"),
        ("3 March 2024", "3 May 2024"),
        ("03/04/2024", "04/03/2024"),
        ("9:15 am", "9:15 pm"),
        ("INV-2041", "INV-2047"),
        ("seat 12A", "seat 12B"),
        ("ann@example.com", "anne@example.com"),
        ("00123", "0123"),
    ],
)
def test_figures_that_look_alike_clash(first, second):
    assert len(clash(first, second)) == 2


def test_a_figure_that_only_one_side_gives_is_no_clash():
    assert not clash("It is €190.60.", "It is €190.60, for 18 items.")


@given(st.integers(0, 10**10), st.integers(0, 10**10))
def test_sums_of_money_match_across_conventions_only_if_equal(cents, other):
    english = f"€{cents / 100:,.2f}"
    german = {n: f"{n / 100:,.2f} €".translate({44: 46, 46: 44}) for n in (cents, other)}
    assert not clash(english, german[cents])
    assert bool(clash(english, german[other])) == (cents != other)


@given(ODD_TEXTS)
def test_any_text_gives_the_same_figures_in_full_width_digits(text):
    wide = text.translate({ord("0") + digit: 0xFF10 + digit for digit in range(10)})
    assert figures_in(wide) == figures_in(text)


@given(ODD_TEXTS)
def test_any_text_is_cut_into_statements_that_are_not_blank(text):
    assert all(each.strip() for each in statements(text))


def test_statements_are_sentences_and_list_items():
    text = "Dr. Ito paid $3.50. Items:\n1. Tea\n2. **Cake**\n有一只狗。还有一只猫。"
    expected = ["Dr. Ito paid $3.50.", "Items: Tea", "Cake", "有一只狗。", "还有一只猫。"]
    assert statements(text) == expected
