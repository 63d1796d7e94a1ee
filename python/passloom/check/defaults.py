"""What a command line needs to know before the slow imports."""

from typing import NamedTuple

DEFAULT_SECONDS = 30.0
DEFAULT_MEMORY = 4 << 30

FAMILY_SHARES = {
    "iterate": 3,
    "coiterate": 2,
    "linalg": 4,
    "specifier": 1,
    "subscripts": 3,
    "movement": 2,
    "views": 1,
    "long": 1,
    "formats": 2,
    "gpu": 1,
}
"""The kinds of generated program, and how many of each there are in twenty."""
FAMILIES = tuple(FAMILY_SHARES)


class Bounds(NamedTuple):
    """How far a proof goes where it cannot cover everything."""

    size: int = 3
    """The greatest dynamic size, and the greatest count of a loop that an argument bounds."""
    cases: int = 10_000
    """How many combinations of shapes, patterns and overlaps it may go through for a function."""
