"""A memref as a shader sees it: one flat array, and the numbers that place elements in it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from mlir import ir

from passloom_plugin.core.building import Value, create, emit, integer
from passloom_plugin.tiles.spirv.instructions import (
    Word,
    add,
    as_word,
    from_lanes,
    instruction,
    lanes,
    multiply,
    resize,
)
from passloom_plugin.tiles.spirv.types import (
    FUNCTION,
    STORAGE_BUFFER,
    converted,
    enum,
    is_bool,
    lane_count,
    pointer,
    scalar_of,
)


@dataclass(frozen=True)
class Cells:
    """How an element of a memref lies in the array: as `count` items of `type`."""

    type: ir.Type
    count: int
    is_whole: bool
    """Whether one cell is the element's value, with nothing to convert or assemble."""

    @staticmethod
    def of(element: ir.Type) -> "Cells":
        scalar, value = scalar_of(element), converted(element)
        if isinstance(scalar, ir.IndexType) or is_bool(scalar):
            return Cells(integer(8 if is_bool(scalar) else 64), lane_count(element), False)
        if lane_count(element) == 1 or lane_count(value) in (2, 4):
            return Cells(value, 1, True)
        return Cells(converted(scalar), lane_count(element), False)


@dataclass(frozen=True)
class ShaderBuffer:
    address: Value
    storage: str
    element: ir.Type
    offset: Word
    sizes: Sequence[Word]
    strides: Sequence[Word]
    argument: int | None = None

    @property
    def cells(self) -> Cells:
        return Cells.of(self.element)

    @property
    def access(self) -> ir.Attribute:
        """In Vulkan's memory model, a barrier orders only the accesses that are not private."""
        return enum("memory_access", "None" if self.storage == FUNCTION else "NonPrivatePointer")

    def position(self, indices: Sequence[Word]) -> Word:
        position = self.offset
        for index, stride in zip(indices, self.strides, strict=True):
            position = add(position, multiply(index, stride))
        return position

    def pointer(self, position: Word, cell: int = 0) -> Value:
        path = [add(multiply(position, self.cells.count), cell)]
        if self.storage == STORAGE_BUFFER:
            path.insert(0, 0)
        to = pointer(self.cells.type, self.storage)
        return instruction("AccessChain", self.address, *map(as_word, path), to=to)

    def load(self, position: Word) -> Value:
        cells = self.cells
        found = [
            emit("spirv.Load", self.pointer(position, n), to=cells.type, memory_access=self.access)
            for n in range(cells.count)
        ]
        if cells.is_whole:
            return found[0]
        scalar = converted(scalar_of(self.element))
        return from_lanes([resize(each, scalar) for each in found], self.element)

    def store(self, position: Word, value: Value) -> None:
        cells = self.cells
        for number, part in enumerate([value] if cells.is_whole else lanes(value, self.element)):
            cell = resize(part, cells.type, signed=not is_bool(part.type))
            create("spirv.Store", [self.pointer(position, number), cell], memory_access=self.access)


def row_major_strides(sizes: Sequence[Word]) -> list[Word]:
    strides: list[Word] = [1] if sizes else []
    for size in reversed(sizes[1:]):
        strides.insert(0, multiply(strides[0], size))
    return strides


def cell_count(of: ir.MemRefType) -> int:
    """The length of the array behind a memref of static shape and plain layout."""
    return max(math.prod(of.shape), 1) * Cells.of(of.element_type).count


def is_dynamic(number: int) -> bool:
    return number == ir.ShapedType.get_dynamic_size()


def filled(numbers: Sequence[int], values: Iterator[Value]) -> list[Word]:
    """Each dynamic number gives way to the next of `values`."""
    return [next(values) if is_dynamic(number) else number for number in numbers]
