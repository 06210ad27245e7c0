"""How one reply stands against another."""

from typing import NamedTuple


class Match(NamedTuple):
    agrees: bool
    amounts_differ: bool = False
    """They read an amount differently, which no majority may overrule."""
    unconfirmed: bool = False
    """The reply rests on an amount that the other does not give."""
    asides: int = 0
    """How many of its lesser statements the other disputes."""
    merit: float = 0
    """Ranks replies that are equal in all of the above."""
