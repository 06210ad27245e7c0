"""How one reply stands against another."""

from typing import NamedTuple


class Match(NamedTuple):
    agrees: bool
    mostly_agrees: bool = False
    """They contradict each other, but not on what they open with or on what was asked."""
    amounts_differ: bool = False
    """They read an amount differently, which no majority may overrule."""
    unconfirmed: bool = False
    """The reply reads an amount that the other does not give."""
    disputed: tuple[str, ...] = ()
    """The reply's statements that the other contradicts."""
    merit: float = 0
    """Ranks replies that are equal in all of the above."""
