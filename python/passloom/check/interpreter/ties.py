"""A tie is a maximum or minimum of 0 and -0 for which MLIR allows either as the result."""

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

MOST_ENUMERATED = 4
"""With up to this many ties, `other_flips` gives every other way to break them."""
FLIP_ALL = -1

_PERIOD = 61  # A prime, so that the bits do not repeat in step with the rows of an array.


@dataclass
class Ties:
    """Those of one run."""

    flips: int
    """If bit n is set, tie n gets the sign that `maximumf` or `minimumf` would not give."""
    count: int = 0


_current: ContextVar[Ties | None] = ContextVar("ties", default=None)


@contextmanager
def breaking_ties(flips: int) -> Iterator[Ties]:
    token = _current.set(ties := Ties(flips))
    try:
        yield ties
    finally:
        _current.reset(token)


def break_tie(usual: float) -> float:
    if (ties := _current.get()) is None:
        return usual
    is_flipped = ties.flips >> ties.count % _PERIOD & 1
    ties.count += 1
    return -usual if is_flipped else usual


def other_flips(count: int) -> Sequence[int]:
    """For a run that met `count` ties, and flipped none."""
    if count <= MOST_ENUMERATED:
        return range(1, 2**count)
    dice = random.Random(0)
    return [FLIP_ALL, *(dice.getrandbits(_PERIOD) for _ in range(2**MOST_ENUMERATED))]
