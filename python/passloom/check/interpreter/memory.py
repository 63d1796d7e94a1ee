"""Buffers, and the memrefs that view them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

from passloom.check.interpreter.arrays import (
    Array,
    array_of,
    filled,
    out_of_bounds,
    points,
    require_same_shape,
)
from passloom.check.interpreter.code import Op
from passloom.check.interpreter.errors import UndefinedBehaviourError
from passloom.check.interpreter.machine import Frame
from passloom.check.interpreter.poison import Poison
from passloom.check.interpreter.races import WATCHES

OPEN_OFFSET = 32
"""For a type that leaves it open. It is not zero, and keeps a tile aligned."""


@dataclass(eq=False, slots=True)
class Buffer:
    cells: Any
    """A list, or a slice of an array of objects."""
    owner: str
    """What made it, and so what may free it: heap, stack, device, global, argument or tensor."""
    is_read_only: bool = False
    ended_by: str | None = None
    within: "tuple[Buffer, int] | None" = None
    """For an argument that overlaps others: the memory of them all, and where it starts there."""

    def cell(self, address: int) -> "tuple[Buffer, int]":
        """The same for each name that an element has."""
        return (self.within[0], self.within[1] + address) if self.within else (self, address)

    def live_cells(self) -> Any:
        if self.ended_by:
            raise UndefinedBehaviourError(f"the buffer is used after {self.ended_by}")
        return self.cells

    def end(self, cause: str) -> None:
        self.ended_by = cause

    def free(self, op: Op, *owners: str) -> None:
        if self.ended_by:
            raise UndefinedBehaviourError(f"the buffer is freed again after {self.ended_by}")
        if self.owner not in owners:
            raise UndefinedBehaviourError(f"it cannot free {self.owner} memory")
        self.end(op.described)


@dataclass(frozen=True, slots=True)
class View:
    """The value of a memref."""

    buffer: Buffer
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @classmethod
    def of(cls, shape: Sequence[int], cells: Iterable[Any], owner: str) -> Self:
        return cls(Buffer(list(cells), owner), 0, tuple(shape), row_major(shape))

    @classmethod
    def holding(cls, array: Array, owner: str) -> Self:
        return cls.of(array.shape, array.flat, owner)

    def address(self, point: Sequence[int]) -> int:
        address = self.offset
        for dimension, index in enumerate(point):
            if not 0 <= index < self.shape[dimension]:
                raise out_of_bounds(self.shape, point)
            address += index * self.strides[dimension]
        if not 0 <= address < len(self.buffer.live_cells()):
            raise UndefinedBehaviourError(f"the element {list(point)} lies outside its buffer")
        return address

    def __getitem__(self, point: Sequence[int]) -> Any:
        address = self.address(point)
        element = self.buffer.cells[address]
        for watch in WATCHES.get():
            element = watch.read((self.buffer, address), point, element)
        return element

    def __setitem__(self, point: Sequence[int], element: Any) -> None:
        if self.buffer.is_read_only:
            raise UndefinedBehaviourError("the buffer is read-only")
        address, cells = self.address(point), self.buffer.cells
        for watch in WATCHES.get():
            watch.write((self.buffer, address), point, cells[address], element)
        cells[address] = element

    @property
    def memory(self) -> Buffer:
        """The same for all views that may overlap."""
        return self.buffer.cell(0)[0]

    def overlaps(self, other: "View") -> bool:
        def cells(view: View) -> set[tuple[Buffer, int]]:
            return {view.buffer.cell(view.address(each)) for each in points(view.shape)}

        return self.memory is other.memory and not cells(self).isdisjoint(cells(other))

    def read(self) -> Array:
        if self._is_whole_buffer and not WATCHES.get():
            return array_of(self.shape, self.buffer.live_cells())
        return array_of(self.shape, map(self.__getitem__, points(self.shape)))

    def write(self, array: Array) -> None:
        require_same_shape(array.shape, self.shape)
        if self._is_whole_buffer and not self.buffer.is_read_only and not WATCHES.get():
            self.buffer.live_cells()[:] = array.flat
            return
        for point, element in zip(points(self.shape), array.flat, strict=True):
            self[point] = element

    @property
    def _is_whole_buffer(self) -> bool:
        is_as_long = math.prod(self.shape) == len(self.buffer.cells)
        return is_as_long and self.offset == 0 and self.strides == row_major(self.shape)

    @property
    def is_contiguous(self) -> bool:
        expected = zip(self.shape, self.strides, row_major(self.shape), strict=True)
        return 0 in self.shape or all(size == 1 or has == wants for size, has, wants in expected)


def row_major(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple([math.prod(shape[dimension + 1 :]) for dimension in range(len(shape))])


def spread_out(shape: Sequence[int], strides: Sequence[int | None] | None) -> tuple[int, ...]:
    """Strides that a type leaves open get gaps, so that code which ignores them goes wrong."""
    if strides is None:
        return row_major(shape)
    chosen = [stride or 0 for stride in strides]
    for dimension in reversed(range(len(shape))):
        if strides[dimension] is None:
            pairs = zip(shape, chosen, strict=True)
            chosen[dimension] = 2 + 2 * sum(max(size - 1, 0) * abs(step) for size, step in pairs)
    return tuple(chosen)


def laid_out(of: Any, shape: Sequence[int], blank: Any, owner: str) -> View:
    """A new buffer of a memref type."""
    offset, strides = 0, spread_out(shape, of.layout and of.layout[1:])
    if of.layout:
        offset = OPEN_OFFSET if of.layout[0] is None else of.layout[0]
    last = offset + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    length = last + 1 if all(shape) else 0
    return View(Buffer([blank] * length, owner), offset, tuple(shape), strides)


def overlay(views: Sequence[tuple[View, int]]) -> None:
    """Moves the buffer of each view to that place in one memory. A later one's elements win."""
    length = max(start + len(view.buffer.cells) for view, start in views)
    memory = Buffer(filled([length], None), "argument")
    for view, start in views:
        elements, buffer = view.read(), view.buffer
        buffer.cells, buffer.within = memory.cells[start:][: len(buffer.cells)], (memory, start)
        view.write(elements)


def allocate(frame: Frame, op: Op, of: Any, dynamic: Sequence[int], owner: str) -> View:
    shape = of.sizes(dynamic)
    frame.machine.spend_on(shape)
    return laid_out(of, shape, Poison.uninitialised(op), owner)


def copy(frame: Frame, source: View, target: View) -> None:
    frame.machine.spend(math.prod(source.shape))
    target.write(source.read())
