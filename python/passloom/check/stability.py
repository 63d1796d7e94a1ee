"""Finds made-up inputs on which a program magnifies its own rounding errors.

A pass may regroup a sum. On a matrix that a solver was never meant for, that changes every digit.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from passloom.check.comparison import Observation, Tolerance, differences
from passloom.check.execution import Run
from passloom.check.values import SparseValue, Value
from passloom.runtime.signature import Signature

_NUDGE = 3  # In units of the last place.


def unstable_parts(
    run: Callable[[Sequence[Value]], Run],
    arguments: Sequence[Value],
    observed: Observation,
    signature: Signature,
    tolerance: Tolerance,
) -> set[str]:
    """What moves, if a nudge of the floats up, one down, and none give three different outcomes.

    A step, such as that of a comparison or of `floor`, gives only two.
    """
    if not any(_numbers(each).dtype.kind in "fc" for each in arguments):
        return set()
    runs = [run([_nudged(each, units) for each in arguments]) for units in (_NUDGE, -_NUDGE)]
    outcomes = [observed, *(each for each in runs if isinstance(each, Observation))]
    moved = [
        {each.part for each in differences(*pair, signature, tolerance)}
        for pair in itertools.combinations(outcomes, 2)
    ]
    return set().union(*moved) if len(outcomes) == 3 and all(moved) else set()


def _numbers(value: Value) -> Any:
    return value.values if isinstance(value, SparseValue) else value


def _nudged(value: Value, units: int) -> Value:
    numbers = _numbers(value)
    if numbers.dtype.kind not in "fc":
        return value
    nudged: Any = numbers * (1 + units * np.finfo(numbers.dtype).eps)
    return replace(value, values=nudged) if isinstance(value, SparseValue) else nudged
