"""A tie is a result that may be 0 or -0: that of `maxnumf` on both, or a zero under `nsz`."""

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

MOST_ENUMERATED = 4
"""With up to this many ties, `other_flips` gives every other way to break them."""
FLIP_ALL = -1

_PERIOD = 61  # A prime, so that the bits do not repeat in step with the rows of an array.


@dataclass
class Ties:
    """Those of one run."""

    flips: int
    """If bit n is set, tie n gets the sign that IEEE's op would not give."""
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


def with_either_sign(result: Any) -> Any:
    """For an op with `nsz`. A proof has symbols for flips, and follows that flag by itself."""
    is_tested = (ties := _current.get()) is not None and type(ties.flips) is int
    return break_tie(result) if is_tested and type(result) is float and result == 0 else result


def other_flips(count: int) -> Sequence[int]:
    """For a run that met `count` ties, and flipped none."""
    if count <= MOST_ENUMERATED:
        return range(1, 2**count)
    dice = random.Random(0)
    return [FLIP_ALL, *(dice.getrandbits(_PERIOD) for _ in range(2**MOST_ENUMERATED))]
