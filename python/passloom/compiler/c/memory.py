"""Builds code on raw memory, in which addresses and all other words are `index` values."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core import llvm
from passloom_plugin.core.building import Value, constant, create, emit, integer, integer_attr
from passloom_plugin.core.control import Condition, all_of, any_of, as_value
from passloom_plugin.core.indices import Index

TOO_LARGE = 2**62


def word(number: Index) -> Value:
    return ix.cast(ix.value(number), integer(64))


def pointer(address: Index) -> Value:
    return emit("llvm.inttoptr", word(address), to=llvm.pointer_type())


def as_index(value: Value) -> Value:
    """The bits of a pointer, a float or an integer."""
    if value.type == llvm.pointer_type():
        value = emit("llvm.ptrtoint", value, to=integer(64))
    elif isinstance(value.type, ir.FloatType):
        value = emit("arith.bitcast", value, to=integer(value.type.width))
    return ix.cast(value, ir.IndexType.get())


def read(address: Index, size: int = 8) -> Value:
    of = integer(8 * size)
    return as_index(emit("llvm.load", pointer(address), to=of, alignment=integer_attr(1)))


def read_words(address: Index, count: int) -> list[Index]:
    return [read(ix.add(address, 8 * number)) for number in range(count)]


def write_words(address: Index, words: Sequence[Index]) -> None:
    for number, each in enumerate(words):
        llvm.store(word(each), pointer(ix.add(address, 8 * number)))


def on_stack(words: Sequence[Index]) -> Value:
    of = ir.TypeAttr.get(integer(64))
    address = as_index(emit("llvm.alloca", word(len(words)), to=llvm.pointer_type(), elem_type=of))
    write_words(address, words)
    return address


def copy(target: Index, source: Index, size: Index) -> None:
    operands = [pointer(target), pointer(source), word(size)]
    create("llvm.intr.memcpy", operands, isVolatile=ir.BoolAttr.get(False))


def clear(address: Index, size: int) -> None:
    operands = [pointer(address), constant(integer(8), 0), word(size)]
    create("llvm.intr.memset", operands, isVolatile=ir.BoolAttr.get(False))


def product(*factors: Index) -> Index:
    """It stops at TOO_LARGE, as one that wrapped around could pass a check."""

    def times(a: Index, b: Index) -> Index:
        low, high = create("arith.mului_extended", [word(a), word(b)], [integer(64)] * 2).results
        return ix.select(
            ix.equal(as_index(high), 0), ix.minimum(as_index(low), TOO_LARGE), TOO_LARGE
        )

    return functools.reduce(times, factors or [1])


@dataclass(frozen=True)
class StridedMemory:
    first: Index
    itemsize: int
    sizes: Sequence[Index]
    strides: Sequence[Index]

    @classmethod
    def row_major(cls, first: Index, itemsize: int, sizes: Sequence[Index]) -> Self:
        return cls(first, itemsize, sizes, [product(*sizes[n + 1 :]) for n in range(len(sizes))])

    def is_empty(self) -> Condition:
        return any_of([ix.equal(size, 0) for size in self.sizes])

    def is_same(self, other: Self) -> Condition:
        own, others = ([m.first, m.itemsize, *m.sizes, *m.strides] for m in (self, other))
        return len(own) == len(others) and all_of(list(map(ix.equal, own, others)))

    def is_apart_from(self, other: Self) -> Condition:
        """Modulo some period, the spans do not meet. A stride as the period tells columns apart."""
        ways = [self.is_empty(), other.is_empty()]
        for period in (
            TOO_LARGE,
            *(ix.maximum(step, 1) for step in self._steps() + other._steps()),
        ):
            (low, length), (other_low, other_length) = self.span(period), other.span(period)
            gap = ix.rem(ix.sub(ix.add(other_low, period), ix.rem(low, period)), period)
            ends_in_time = ix.at_most(ix.add(gap, other_length), period)
            ways.append(all_of([ix.at_most(length, gap), ends_in_time]))
        return any_of(ways)

    def span(self, period: Index = TOO_LARGE) -> tuple[Index, Index]:
        """The lowest address and the bytes from there, without steps of whole periods."""
        low: Index = self.first
        length: Index = self.itemsize
        for size, stride, step in zip(self.sizes, self.strides, self._steps(), strict=True):
            reach = ix.select(ix.equal(ix.rem(step, period), 0), 0, ix.mul(ix.sub(size, 1), step))
            low = ix.sub(low, ix.select(ix.signed_less(stride, 0), reach, 0))
            length = ix.add(length, reach)
        return low, ix.select(as_value(self.is_empty()), 0, length)

    def _steps(self) -> list[Index]:
        """The magnitude of each stride, in bytes."""
        return [
            ix.mul(ix.minimum(ix.value(each), ix.sub(0, each)), self.itemsize)
            for each in self.strides
        ]
