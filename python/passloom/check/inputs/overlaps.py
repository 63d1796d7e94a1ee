"""Inputs in which two memref arguments share memory."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from passloom.check.aliasing import Overlap
from passloom.check.inputs.patterns import Sparsity
from passloom.check.inputs.recipes import InputMaker, Recipe, usual_sizes
from passloom.check.inputs.sizes import Sizes, all_equal, assign, shape_of, size_groups
from passloom.check.interpreter.memory import spread_out
from passloom.check.values import Placed, Value
from passloom.runtime.signature import DataType
from passloom.storage.arrays import Array

_LONG = 19  # Enough for a loop on vectors.
_MOST_SHIFTS = 40


def overlapping_inputs(maker: InputMaker) -> Iterator[tuple[Value, ...]]:
    """Every pair at one distance, before any at the next."""
    signature, groups = maker.signature, size_groups(maker.signature)
    choices = [all_equal(groups, signature), usual_sizes(groups)]
    if len(groups) <= len(signature.parameters):
        choices.append(assign(groups, [_LONG] * len(groups)))
    series = [_placings(maker, sizes, p) for sizes in choices for p in maker.traits.may_overlap]
    return filter(None, itertools.chain.from_iterable(itertools.zip_longest(*series)))


def _placings(maker: InputMaker, sizes: Sizes, pair: Overlap) -> Iterator[tuple[Value, ...]]:
    signature, numbers = maker.signature, (pair.first, pair.second)
    first, second = (
        places_in_buffer(signature.parameters[n].type, shape_of(signature, n, sizes))
        for n in numbers
    )
    if not (first.size and second.size) or min(first.min(), second.min()) < 0:
        return
    shifts = _shifts(first, second, maker.traits.integers)
    for shift in [0] * np.array_equal(first, second) if pair.only_as_one else shifts:
        arguments = _with_distinct_scalars(maker, sizes)
        arrays = [np.asarray(arguments[each]) for each in numbers]
        starts = max(-shift, 0), max(shift, 0)
        memory = np.zeros(max(first.max(), second.max()) + abs(shift) + 1, arrays[0].dtype)
        memory[first + starts[0]], memory[second + starts[1]] = arrays
        for number, places, start in zip(numbers, (first, second), starts, strict=True):
            arguments[number] = Placed(start, memory[places + start])
        yield tuple(arguments)


def _with_distinct_scalars(maker: InputMaker, sizes: Sizes) -> list[Value]:
    """If a few attempts give them. Two stores of one number would hide which came last."""
    for _ in range(3):
        arguments = list(maker.make(Recipe("", sizes, Sparsity.FULL)).arguments)
        scalars = [each for each in arguments if isinstance(each, np.number)]
        if len(set(scalars)) == len(scalars):
            break
    return arguments


def places_in_buffer(declared: DataType, shape: tuple[int, ...]) -> Array:
    """Where each element lies in its buffer."""
    steps = zip(np.indices(shape, sparse=True), spread_out(shape, declared.strides), strict=True)
    return np.asarray(sum((index * stride for index, stride in steps), declared.offset))


def _shifts(first: Array, second: Array, constants: Sequence[int]) -> list[int]:
    """How far the second buffer may start after the first, so that two elements are one."""
    ranks = [(0, 0), (1, 0), (0, 1), (2, 0), (0, 2), (-1, 0), (0, -1)]
    ranks += [(first.size // 2, 0), (0, second.size // 2)]
    pairs = ((first.flat[a % first.size], second.flat[b % second.size]) for a, b in ranks)
    named = itertools.product(_at_constants(first, constants), _at_constants(second, constants))
    return list(dict.fromkeys(int(a - b) for a, b in (*pairs, *named)))[:_MOST_SHIFTS]


def _at_constants(places: Array, constants: Sequence[int]) -> Array:
    """Those of the elements that the program may name by its constants."""
    axes = (np.array([n for n in constants if 0 <= n < size], int) for size in places.shape)
    return np.ravel(places[np.ix_(*axes)])[:_MOST_SHIFTS]
