"""Inputs in which two memref arguments share memory."""

import itertools
from collections.abc import Iterator

import numpy as np

from passloom.check.inputs.patterns import Sparsity
from passloom.check.inputs.recipes import InputMaker, Recipe, usual_sizes
from passloom.check.inputs.sizes import all_equal, assign, size_groups
from passloom.check.interpreter.memory import spread_out
from passloom.check.values import Placed, Value
from passloom.runtime.signature import DataType
from passloom.storage.arrays import Array

_LONG = 19  # Enough for a loop on vectors.


def overlapping_inputs(maker: InputMaker) -> Iterator[tuple[Value, ...]]:
    """Every pair at one distance, before any at the next."""
    signature, groups = maker.signature, size_groups(maker.signature)
    choices = [all_equal(groups, signature), usual_sizes(groups)]
    if len(groups) <= len(signature.parameters):
        choices.append(assign(groups, [_LONG] * len(groups)))
    for rank, sizes, pair in itertools.product(range(9), choices, maker.traits.may_overlap):
        arguments = list(maker.make(Recipe("", sizes, Sparsity.FULL)).arguments)
        numbers = pair.first, pair.second
        arrays = [np.asarray(arguments[each]) for each in numbers]
        first, second = (
            places_in_buffer(signature.parameters[n].type, array.shape)
            for n, array in zip(numbers, arrays, strict=True)
        )
        if not (first.size and second.size) or min(first.min(), second.min()) < 0:
            continue
        shifts = (
            _shifts(first, second) if not pair.only_as_one else [0] * np.array_equal(first, second)
        )
        for shift in shifts[rank : rank + 1]:
            starts = max(-shift, 0), max(shift, 0)
            memory = np.zeros(max(first.max(), second.max()) + abs(shift) + 1, arrays[0].dtype)
            memory[first + starts[0]], memory[second + starts[1]] = arrays
            for number, places, start in zip(numbers, (first, second), starts, strict=True):
                arguments[number] = Placed(start, memory[places + start])
            yield tuple(arguments)


def places_in_buffer(declared: DataType, shape: tuple[int, ...]) -> Array:
    """Where each element lies in its buffer."""
    steps = zip(np.indices(shape, sparse=True), spread_out(shape, declared.strides), strict=True)
    return np.asarray(sum((index * stride for index, stride in steps), declared.offset))


def _shifts(first: Array, second: Array) -> list[int]:
    """How far the second buffer may start after the first, so that two elements are one."""
    ranks = [(0, 0), (1, 0), (0, 1), (2, 0), (0, 2), (-1, 0), (0, -1)]
    ranks += [(first.size // 2, 0), (0, second.size // 2)]
    pairs = ((first.flat[a % first.size], second.flat[b % second.size]) for a, b in ranks)
    return list(dict.fromkeys(int(a - b) for a, b in pairs))
