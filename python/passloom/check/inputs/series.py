"""Long series of small inputs, to sweep for those on which two programs seem to differ."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from passloom.check.inputs.edges import Edges
from passloom.check.inputs.numbers import bits_of, from_bits
from passloom.check.inputs.overlaps import overlapping_inputs
from passloom.check.inputs.patterns import Sparsity
from passloom.check.inputs.recipes import InputMaker, Recipe
from passloom.check.inputs.sizes import Sizes, assign, dense_elements, shape_of, size_groups
from passloom.check.leeway import Leave
from passloom.check.survey import Traits
from passloom.check.values import Value
from passloom.runtime.signature import Parameter, Signature
from passloom_plugin.guards.sizes import Size

Arguments = tuple[Value, ...]

_MOST_BITS = 16
_FOR_SCALARS, _FOR_ARRAYS, _FOR_SPARSE = 1500, 150, 24  # The most inputs in a series.
_MOST_ELEMENTS = 50_000  # In the largest arguments of a series together.
_STEPS, _STEPS_FOR_MANY, _STEPS_FOR_ALL = 60_000, 200_000, 8_000_000
_FAR, _MOST_CONSTANTS = range(16, 4097), 4  # The usual inputs reach past the smaller constants.


@dataclass(frozen=True)
class Series:
    name: str
    inputs: Iterator[Arguments]
    steps: int = _STEPS
    """It is given up when the original has taken so many."""
    steps_for_one: int = 10_000
    is_exhaustive: bool = False


def series_for(
    signature: Signature, traits: Traits, seed: int, *, is_compiled: bool
) -> Iterator[Series]:
    if not signature.parameters:
        return
    maker = InputMaker(signature, traits, np.random.default_rng([seed, 1 << 16]))
    mixer = _Mixer(maker)
    is_small = _has_few_inputs(signature, traits)
    if not is_small or any(each.type.shape is not None for each in signature.parameters):
        yield Series("boundary values", mixer.limited(mixer.combinations()))
    if is_small:
        yield Series("every input", _every_input(signature), _STEPS_FOR_ALL, is_exhaustive=True)
    elif not all(each.type.encoding for each in signature.parameters):
        yield Series("boundary values", mixer.limited(mixer.one_at_a_time()))
        yield Series("random bits", mixer.limited(mixer.at_random(), share=1 / 3))
    yield Series("overlapping buffers", mixer.limited(overlapping_inputs(maker)))
    yield Series("sizes past its constants", _past_constants(maker), _STEPS, _STEPS)
    if is_compiled and traits.has_sparse:
        yield Series("many entries", _with_many_entries(maker), _STEPS_FOR_MANY, _STEPS_FOR_MANY)


def _past_constants(maker: InputMaker) -> Iterator[Arguments]:
    """A constant may be the distance of a dependence, or the size of a tile."""
    groups = size_groups(maker.signature)
    constants = sorted({abs(each) for each in maker.traits.integers if abs(each) in _FAR})
    for factor, constant in itertools.product((1, 2), constants[:_MOST_CONSTANTS]):
        for long in [groups, *([each] for each in groups if groups[1:])]:
            sizes = assign(groups, [factor * constant + 2 if g in long else 2 for g in groups])
            is_open = any(each.fixed is None for each in long)
            if is_open and dense_elements(maker.signature, sizes) <= 3 * _FAR.stop:
                yield maker.make(Recipe("", sizes, Sparsity.FULL)).arguments


def _with_many_entries(maker: InputMaker) -> Iterator[Arguments]:
    """A schedule has other code for long rows, and cuts a long list of entries into pieces."""
    groups = size_groups(maker.signature)
    if free := [each for each in groups if each.fixed is None]:
        square = assign(groups, [41 + 2 * number for number in range(len(groups))])
        tall = assign(groups, [2501 if each is free[0] else 2 for each in groups])
        wide = assign(groups, [4201 if each is free[-1] else 2 for each in groups])
        for sizes, pattern in (square, Sparsity.FULL), (tall, Sparsity.MANY), (wide, Sparsity.FULL):
            if dense_elements(maker.signature, sizes) <= _MOST_ELEMENTS:
                yield maker.make(Recipe("", sizes, pattern)).arguments


def _has_few_inputs(signature: Signature, traits: Traits) -> bool:
    """Where floats may round otherwise, some of all the floats would overflow otherwise."""
    types = [each.type for each in signature.parameters]
    unfair = "cf" if traits.leeway.most is Leave.ROUNDING else "c"
    if any(of.encoding or None in (of.shape or ()) or of.dtype.kind in unfair for of in types):
        return False
    return sum(map(_bits, signature.parameters)) <= _MOST_BITS


def _bits(parameter: Parameter) -> int:
    return bits_of(parameter.type) * math.prod(size or 0 for size in parameter.type.shape or ())


def _every_input(signature: Signature) -> Iterator[Arguments]:
    def every_value(parameter: Parameter) -> list[Any]:
        shape = [size or 0 for size in parameter.type.shape or ()]
        count, shifts = 1 << _bits(parameter), np.arange(math.prod(shape)) * bits_of(parameter.type)
        values = from_bits(np.arange(count)[:, None] >> shifts, parameter.type).reshape(
            count, *shape
        )
        return (
            list(values) if parameter.type.shape is None else [values[n, ...] for n in range(count)]
        )

    return itertools.product(*map(every_value, signature.parameters))


class _Mixer:
    """Makes inputs from a choice for each group of sizes, and one for each parameter."""

    def __init__(self, maker: InputMaker) -> None:
        self._maker, self._signature, self._random = maker, maker.signature, maker.random
        self._groups, parameters = size_groups(maker.signature), maker.signature.parameters
        self._edges = [Edges(each.type, maker.traits) for each in parameters]
        self._most = _FOR_SCALARS
        if any(each.type.shape is not None for each in parameters):
            elements = dense_elements(maker.signature, self._sizes(itertools.repeat(2)))
            most = _FOR_SPARSE if any(each.type.encoding for each in parameters) else _FOR_ARRAYS
            self._most = min(most, _MOST_ELEMENTS // elements)

    def limited(self, inputs: Iterator[Arguments], share: float = 1) -> Iterator[Arguments]:
        return itertools.islice(inputs, int(self._most * share))

    def combinations(self) -> Iterator[Arguments]:
        """All of 0 and 1 first, as a loop that is empty and a divisor that is 0 need them."""
        smallest = [1, 2] if self._maker.traits.has_sparse else [0, 1, 2]
        factors: list[Sequence[Any]] = [smallest[: 1 if each.fixed else 3] for each in self._groups]
        for parameter, edges in zip(self._signature.parameters, self._edges, strict=True):
            factors.append(
                [Sparsity.EMPTY, Sparsity.FULL] if parameter.type.encoding else [*edges.few]
            )
        count, seen = len(self._groups), set[tuple[int, ...]]()
        for most in (2, max(map(len, factors))):
            for picks in self._picks([min(len(each), most) for each in factors]):
                if picks not in seen:
                    seen.add(picks)
                    chosen = [factor[at] for factor, at in zip(factors, picks, strict=True)]
                    yield self._input(self._sizes(chosen[:count]), chosen[count:])

    def one_at_a_time(self) -> Iterator[Arguments]:
        """Each edge of each parameter, while the others are 0, are 1, or have that edge too."""
        sizes = self._sizes(itertools.repeat(2))
        for rank in range(max(len(each.all) for each in self._edges)):
            same = [each.all[rank % len(each.all)] for each in self._edges]
            yield self._input(sizes, same)
            for number in range(len(same)) if len(same) > 1 else ():
                for other in (0, 1) if rank < len(self._edges[number].all) else ():
                    chosen = [each.few[other] for each in self._edges]
                    yield self._input(
                        sizes, [*chosen[:number], same[number], *chosen[number + 1 :]]
                    )

    def at_random(self) -> Iterator[Arguments]:
        while True:
            sizes = self._sizes(self._random.choice([1, 2, 3, 3, 9], len(self._groups)).tolist())
            yield self._input(sizes, [None] * len(self._edges))

    def _picks(self, counts: list[int]) -> Iterable[tuple[int, ...]]:
        """All ways to pick one of each count, or a sample if they are too many."""
        if math.prod(counts) <= self._most:
            return itertools.product(*map(range, counts))
        sample = self._random.integers(0, counts, (self._most * 2 // 3, len(counts)))
        return [(0,) * len(counts), *map(tuple, sample.tolist())]

    def _sizes(self, wanted: Iterable[int]) -> Sizes:
        return assign(self._groups, list(itertools.islice(wanted, len(self._groups))))

    def _input(self, sizes: Sizes, choices: Sequence[Any]) -> Arguments:
        pairs = zip(self._signature.parameters, choices, strict=True)
        return tuple(self._argument(parameter, sizes, choice) for parameter, choice in pairs)

    def _argument(self, parameter: Parameter, sizes: Sizes, choice: Any) -> Any:
        """The choice is a pattern, a number for every element, or None for random ones."""
        declared, number = parameter.type, parameter.number
        if declared.encoding or Size(number, None) in sizes:
            pattern = choice if isinstance(choice, Sparsity) else Sparsity.HALF
            return self._maker.argument(parameter, Recipe("", sizes, pattern))
        if declared.shape is None:
            return self._edges[number].random(1, self._random)[0] if choice is None else choice
        shape = shape_of(self._signature, number, sizes)
        if choice is None:
            return self._edges[number].random(math.prod(shape), self._random).reshape(shape)
        return np.full(shape, choice, declared.dtype)
