"""Carrying a value past streams, callbacks and tracers."""

from typing import Generic, TypeVar

T = TypeVar("T")


class Hidden(Generic[T]):
    """They find nothing here to walk or serialise, and so record only the label."""

    __slots__ = ("_label", "_value")

    def __init__(self, value: T, label: str = "hidden") -> None:
        self._value, self._label = value, label

    def open(self) -> T:
        return self._value

    def __repr__(self) -> str:
        return f"<{self._label}>"
