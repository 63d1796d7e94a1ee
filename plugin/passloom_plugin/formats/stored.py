"""Reads a sparse tensor in the IR: its buffers, and through its formats its levels."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, element_type, emit, integer
from passloom_plugin.core.control import Condition
from passloom_plugin.core.indices import Index
from passloom_plugin.core.traversal import after_definition, defining_op
from passloom_plugin.formats.assembly import buffer_of
from passloom_plugin.formats.encoding import Axis, Level
from passloom_plugin.formats.layout import Field, layout_of
from passloom_plugin.formats.levels import LevelFormat
from passloom_plugin.formats.narrow import widened
from passloom_plugin.formats.numbers import Functions, Number, unwrap
from passloom_plugin.formats.types import encoding_of
from passloom_plugin.formats.views import source_of, viewed_buffer

Batch = tuple[Index, ...]


class Storage:
    """Buffers and sizes are taken once, next to the tensor's definition and so outside loops."""

    def __init__(self, tensor: Value) -> None:
        encoding = encoding_of((source_of(tensor) or tensor).type)
        assert encoding is not None, "the verifier admits only sparse tensors here"
        self.tensor = tensor
        self.encoding = encoding
        self.layout = layout_of(encoding)
        self._buffers: dict[Field, Value] = {}
        self._sizes: dict[int, Value] = {}

    def level_size(self, level: int) -> Index:
        shaped = ir.ShapedType(self.tensor.type)
        axis = self.encoding.levels[level].axis
        if axis and (axis.within_block or not shaped.is_dynamic_dim(axis.dimension)):
            return axis.size(shaped.shape)
        if (
            shaped.rank == 1
            and axis == Axis(0)
            and (empty := defining_op(self.tensor, "tensor.empty"))
        ):
            return empty.operands[0]
        if level not in self._sizes:
            with after_definition(self.tensor):
                self._sizes[level] = emit("sparse_tensor.lvl", self.tensor, ix.value(level))
        return self._sizes[level]

    def position(self, level: int, batch: Batch, at: Index) -> Value:
        return ix.load(self.buffer(self.layout.positions(level)), [*batch, at])

    def coordinate(self, level: int, batch: Batch, at: Index) -> Value:
        return self.element(self.layout.coordinates(level), level, batch, at)

    def element(self, field: Field, level: int, batch: Batch, at: Index) -> Value:
        at = ix.add(ix.mul(at, len(field.levels)), level - field.levels.start)
        return ix.load(self.buffer(field), [*batch, at])

    def value(self, batch: Batch, at: Index) -> Value:
        if narrow := self.encoding.narrow:
            bits = emit("memref.load", self.buffer(self.layout.narrow_values), ix.value(at))
            return widened(bits, narrow, element_type(self.tensor))
        return emit("memref.load", self.buffer(self.layout.fields[-1]), *ix.values([*batch, at]))

    def buffer(self, field: Field) -> Value:
        if field not in self._buffers:
            with after_definition(self.tensor):
                self._buffers[field] = (buffer_of if self.encoding.is_upstreams else viewed_buffer)(
                    self.tensor, field
                )
        return self._buffers[field]


class Cursor(NamedTuple):
    """Where an iterator stands. The default is the root, the one parent of level 0."""

    batch: Batch = ()
    position: Index = 0
    end: Index | None = None
    """At a non-unique level, the end of the segment of positions that share the coordinate."""


@dataclass(frozen=True)
class StoredLevel:
    """In upstream's formats, a slot is a position."""

    storage: Storage
    number: int
    parent: Index | None = None
    """The position above, which the slots of other formats need."""
    part: LevelFormat | None = None

    @property
    def traits(self) -> Level:
        return self.storage.encoding.levels[self.number]

    @property
    def format(self) -> LevelFormat:
        return self.part or self.traits.format

    @property
    def parts(self) -> list["StoredLevel"]:
        """Each child has its slot in one of them."""
        return [replace(self, part=each) for each in self.format.parts] or [self]

    @property
    def consecutive(self) -> bool:
        return self.format.consecutive

    @property
    def size(self) -> Index:
        return self.storage.level_size(self.number)

    def under(self, parent: Cursor) -> "StoredLevel":
        return replace(self, parent=parent.position)

    def first_child(self, batch: Batch, parent: Index) -> Index:
        """The slot at which the children of one parent position begin."""
        return self._ask(self.format.first_slot, batch, parent)

    def children(self, parent: Cursor) -> tuple[Index, Index]:
        """The range of slots under `parent`."""
        batch, position, end = parent
        if end is not None and self.consecutive:
            return self.first_child(batch, position), self.first_child(batch, end)
        return self.first_child(batch, position), self._ask(self.format.end_slot, batch, position)

    def coordinate(self, batch: Batch, slot: Index) -> Value:
        return ix.value(self._ask(self.format.coordinate, batch, self.parent, slot))

    def is_entry(self, batch: Batch, slot: Index) -> Condition:
        answer = self._ask(self.format.is_entry, batch, self.parent, slot)
        if isinstance(answer, int):
            return bool(answer)
        return answer if answer.type == integer(1) else ix.unequal(answer, 0)

    def position(self, batch: Batch, slot: Index) -> Index:
        return self._ask(self.format.position, batch, self.parent, slot)

    def locate(self, parent: Cursor, coordinate: Index) -> Cursor:
        """At the slot of a coordinate."""
        if self.format.is_batch:
            return Cursor((*parent.batch, coordinate))
        slot = self._ask(self.format.locate, parent.batch, parent.position, coordinate)
        return Cursor(parent.batch, slot)

    def _ask(self, method: Callable[..., Any], batch: Batch, *indices: Index | None) -> Index:
        numbers = (None if each is None else Number(each) for each in indices)
        return unwrap(method(_Buffers(self, batch), *numbers))


def stored_level(storage: Storage, number: int) -> StoredLevel:
    return StoredLevel(storage, number)


class _Buffers(Functions):
    """The `level` that a format's methods get."""

    def __init__(self, level: StoredLevel, batch: Batch) -> None:
        self._level, self._batch, self.traits = level, batch, level.traits

    @property
    def size(self) -> Number:
        return Number(self._level.size)

    def __getattr__(self, name: str) -> "_Buffer":
        storage, number = self._level.storage, self._level.number
        return _Buffer(storage, storage.layout.named(name, number), number, self._batch)


@dataclass(frozen=True)
class _Buffer:
    storage: Storage
    field: Field
    level: int
    batch: Batch

    @property
    def size(self) -> Number:
        buffer = self.storage.buffer(self.field)
        with after_definition(buffer):
            return Number(ix.size_of(buffer, 0))

    def __getitem__(self, at: object) -> Number:
        return Number(self.storage.element(self.field, self.level, self.batch, unwrap(at)))
