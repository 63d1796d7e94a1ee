"""The sizes of a function's arguments, as plain data."""

from collections.abc import Sequence
from typing import NamedTuple


class Size(NamedTuple):
    """A dimension of a parameter; with no dimension, the value of a scalar parameter."""

    parameter: int
    dimension: int | None

    def describe(self, parameters: Sequence[object]) -> str:
        whole = parameters[self.parameter]
        return str(whole) if self.dimension is None else f"dimension {self.dimension} of {whole}"


Equalities = tuple[tuple[Size, Size | int], ...]


def mismatch(size: Size, other: Size | int, parameters: Sequence[object]) -> str:
    """The message for a broken equality: a format for the two numbers."""
    name = size.describe(parameters)
    if isinstance(other, int):
        return f"{name} is {{0}}, but must be {{1}}"
    return f"{other.describe(parameters)} is {{1}}, but must equal {name}, which is {{0}}"
