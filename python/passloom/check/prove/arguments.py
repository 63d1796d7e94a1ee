"""Makes a function's arguments for a case: of symbols, or of the numbers that the solver found."""

import collections
import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from passloom.check.inputs.overlaps import places_in_buffer
from passloom.check.interpreter.arrays import array_of, points
from passloom.check.interpreter.boundary import give_out
from passloom.check.interpreter.scalars import Complex, Float, Integer, type_of
from passloom.check.interpreter.symbols import complex_of
from passloom.check.interpreter.types import TensorType, Type, element_of
from passloom.check.prove import terms
from passloom.check.prove.cases import Case
from passloom.check.prove.numbers import number_of
from passloom.check.prove.numpy_like import SymbolicArray
from passloom.check.prove.paths import refuse
from passloom.check.prove.terms import Term
from passloom.check.values import PackedValue, Placed, SparseValue, Value
from passloom.runtime.signature import Signature
from passloom.storage.packing import pack
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.formats.encoding import NARROW_TYPES, Encoding

Values = Callable[[Term], Any]
"""Gives each variable a number, or a symbol."""

_MOST_ELEMENTS = 1 << 14


@dataclass
class Arguments:
    signature: Signature
    types: Sequence[Type]
    most_count: int
    counts: set[int] = field(default_factory=set)
    """The arguments that bound loops or give sizes. Their integers are kept small, or as given."""

    def of(self, case: Case, values: Values = number_of) -> tuple[Value, ...]:
        arguments = [self._argument(n, case, values) for n in range(len(self.types))]
        for number, start in case.starts.items():
            if isinstance(arguments[number], SymbolicArray):
                arguments[number].start = start
            else:
                arguments[number] = Placed(start, arguments[number])
        return tuple(arguments)

    def example(self, case: Case, values: Values) -> tuple[Value, ...]:
        """Where two overlap, the later one's elements count. Here both show them."""
        arguments: Any = self.of(case, values)
        memory: dict[tuple[object, int], Any] = {}
        for number, start in sorted(case.starts.items(), reverse=True):
            array, declared = arguments[number], self.signature.parameters[number].type
            for point, place in np.ndenumerate(places_in_buffer(declared, array.shape) + start):
                array[point] = memory.setdefault((array.dtype, place), array[point])
        return tuple(arguments)

    def take_for_counts(self, variables: frozenset[Term]) -> bool:
        """Bounds the integer arguments that hold these. False if all were bounded already."""
        owners = {each.operands[0][0] for each in variables}
        integers = {n for n in owners - {"tie"} if isinstance(self._element(n), Integer)}
        new = {n for n in integers if self._element(n).width > 1} - self.counts
        self.counts |= new
        return bool(new)

    def _element(self, number: int) -> Type:
        return element_of(element_of(self.types[number]))

    def _argument(self, number: int, case: Case, values: Values) -> Any:
        shape, of = case.shapes[number], self._element(number)
        declared = self.signature.parameters[number].type
        if number in self.counts and case.given:
            return case.given[number]

        def array(of: Type, sizes: tuple[int, ...], places: Iterable[object]) -> Any:
            most = self.most_count if number in self.counts else None
            make = _symbol if values is number_of else functools.partial(_number, values)
            numbers = array_of(sizes, (make(of, most, number, each) for each in places))
            return give_out(TensorType(sizes, of), numbers, "an argument")

        if (encoding := declared.encoding) is None:
            if math.prod(shape) > _MOST_ELEMENTS:
                raise PassloomError(f"argument {number} has over {_MOST_ELEMENTS} elements")
            dense = array(of, shape, points(shape))
            return dense[()] if declared.shape is None else dense
        pattern = case.patterns[number]
        stored_as = type_of(np.dtype(NARROW_TYPES[encoding.narrow])) if encoding.narrow else of
        stored = array(stored_as, (len(pattern),), _numbered(pattern))
        coordinates = np.array(pattern, np.int64).reshape(len(pattern), len(shape))
        sparse = SparseValue(shape, coordinates, stored.astype(of.dtype))
        if encoding.is_upstreams or values is not number_of:
            return sparse
        buffers = functools.partial(_buffers, sparse, stored, encoding)
        return PackedValue(shape, coordinates, sparse.values, buffers)


def _buffers(sparse: SparseValue, stored: Any, encoding: Encoding) -> list[Any]:
    """The format's class packs the entries' numbers, which then pick the symbols; 0 is padding."""
    numbers = np.arange(1.0, len(stored) + 1)
    if len(np.unique(sparse.coordinates, axis=0)) < len(numbers):
        refuse("repeated entries in this format")
    roomy = replace(encoding, narrow=encoding.narrow and "f32")
    buffers = pack(sparse.shape, roomy, list(sparse.coordinates.T), numbers)
    padded = np.concatenate([np.zeros(1, stored.dtype), stored])
    if not encoding.narrow:
        return [*buffers[:-1], padded[buffers[-1].astype(int)]]
    *indices, order, count, _ = buffers
    bits = padded[order.view(np.float32).astype(int)].view(f"u{stored.itemsize}")
    return [*indices, bits, count, sparse.values[:0]]


def _numbered(pattern: Sequence[object]) -> Iterator[object]:
    """Tells the repeats of an entry apart."""
    seen = collections.Counter[object]()
    for point in pattern:
        seen[point] += 1
        yield point, seen[point]


def _number(values: Values, of: Type, most: int | None, *name: object) -> Any:
    if isinstance(of, Complex):
        return complex_of(*(_number(values, of.part, most, *name, part) for part in "ri"))
    if isinstance(of, Float):
        return of.from_bits(values(terms.variable((*name, of), 0, (1 << of.width) - 1)))
    low, high = (of.lowest, ~of.lowest) if most is None else (-1, min(most, ~of.lowest))
    return values(terms.variable((*name, of), low, high))


_symbol = functools.lru_cache(maxsize=1 << 15)(functools.partial(_number, number_of))


def type_of_variable(variable: Term) -> Any:
    return variable.operands[0][-1]
