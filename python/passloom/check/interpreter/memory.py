"""Buffers, and the memrefs that view them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

from passloom.check.interpreter.arrays import (
    Array,
    array_of,
    out_of_bounds,
    points,
    require_same_shape,
)
from passloom.check.interpreter.code import Op
from passloom.check.interpreter.errors import UndefinedBehaviourError
from passloom.check.interpreter.machine import Frame
from passloom.check.interpreter.poison import Poison

OPEN_OFFSET = 32
"""For a type that leaves it open. It is not zero, and keeps a tile aligned."""


@dataclass(eq=False, slots=True)
class Buffer:
    cells: list[Any]
    owner: str
    """What made it, and so what may free it: heap, stack, device, global, argument or tensor."""
    is_read_only: bool = False
    ended_by: str | None = None

    def live_cells(self) -> list[Any]:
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
        self.end(f"'{op.name}'" + (f" at {op.position}" if op.position else ""))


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
        return self.buffer.cells[self.address(point)]

    def __setitem__(self, point: Sequence[int], element: Any) -> None:
        if self.buffer.is_read_only:
            raise UndefinedBehaviourError("the buffer is read-only")
        self.buffer.cells[self.address(point)] = element

    def read(self) -> Array:
        if self._is_whole_buffer:
            return array_of(self.shape, self.buffer.live_cells())
        return array_of(self.shape, map(self.__getitem__, points(self.shape)))

    def write(self, array: Array) -> None:
        require_same_shape(array.shape, self.shape)
        if self._is_whole_buffer and not self.buffer.is_read_only:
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


def allocate(frame: Frame, op: Op, of: Any, dynamic: Sequence[int], owner: str) -> View:
    shape = of.sizes(dynamic)
    frame.machine.spend_on(shape)
    return laid_out(of, shape, Poison.uninitialised(op), owner)


def copy(frame: Frame, source: View, target: View) -> None:
    frame.machine.spend(math.prod(source.shape))
    target.write(source.read())
