"""Simpler arguments: fewer entries, and zeros and ones for values."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from passloom.check.reduce.draft import runs
from passloom.check.values import SparseValue, Value

_MOST_RUNS = 256  # Of one argument; the crops deal with a large one first.


def simpler_arguments(arguments: Sequence[Value]) -> Iterator[tuple[Value, ...]]:
    """Each differs from `arguments` in one of them."""
    for number, argument in enumerate(arguments):
        for simpler in _simpler(argument):
            yield (*arguments[:number], simpler, *arguments[number + 1 :])


def cropped(value: Value, axes: Sequence[int], kept: Sequence[range]) -> Value:
    """`value` with only the `kept` coordinates along each of `axes`."""
    for axis in axes:
        if isinstance(value, SparseValue):
            value = _cropped_entries(value, axis, kept)
        else:
            value = np.take(value, [at for part in kept for at in part], axis)
    return value


def _cropped_entries(tensor: SparseValue, axis: int, kept: Sequence[range]) -> SparseValue:
    old, coordinates = tensor.coordinates[:, axis], tensor.coordinates.copy()
    stays, size = np.zeros(len(old), bool), 0
    for part in kept:
        is_inside = (part.start <= old) & (old < part.stop)
        coordinates[is_inside, axis] += size - part.start
        stays, size = stays | is_inside, size + len(part)
    shape = (*tensor.shape[:axis], size, *tensor.shape[axis + 1 :])
    return SparseValue(shape, coordinates[stays], tensor.values[stays])


def _simpler(value: Value) -> Iterator[Value]:
    if isinstance(value, SparseValue):
        for run in islice(runs(len(value.values)), _MOST_RUNS):
            entries = (np.delete(each, run, axis=0) for each in (value.coordinates, value.values))
            yield SparseValue(value.shape, *entries)
        yield from (replace(value, values=each) for each in _levelled(value.values, 1))
    elif isinstance(value, np.ndarray):
        yield from _levelled(value, 0)
        yield from _levelled(value, 1)
    elif value != 0:
        yield value.dtype.type(0)
        if value != 1:
            yield value.dtype.type(1)
        if isinstance(value, np.integer) and abs(number := int(value)) > 2:
            yield value.dtype.type(number // 2)
            yield value.dtype.type(number - np.sign(number))


def _levelled(array: NDArray[Any], number: int) -> Iterator[NDArray[Any]]:
    """With runs of elements set to `number`. A zero is simple enough, and stays."""
    places = np.flatnonzero((array != 0) & (array != number))
    for run in islice(runs(len(places)), _MOST_RUNS):
        levelled = array.copy()
        levelled.flat[places[run.start : run.stop]] = number
        yield levelled
