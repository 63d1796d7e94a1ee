"""A load or a store of a tile, and the rules that make it mean the same on every target."""

from dataclasses import dataclass

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, read_integer
from passloom_plugin.core.memrefs import is_plain
from passloom_plugin.core.traversal import defining_op, enclosing
from passloom_plugin.tiles.multiples import ANY, Congruence, congruence
from passloom_plugin.tiles.ops import STORE
from passloom_plugin.tiles.types import Tile, packed_bytes, tile_of

STORAGE_CLASSES = ("Workgroup", "StorageBuffer", "PhysicalStorageBuffer")
STORAGE_RULE = "Workgroup, StorageBuffer or PhysicalStorageBuffer"

_SHARED_SPACES = (
    "#gpu.address_space<global>",
    "#gpu.address_space<workgroup>",
    *(f"#spirv.storage_class<{name}>" for name in STORAGE_CLASSES),
)
_SHARED_SPACE_NUMBERS = (0, 1, 3)


@dataclass(frozen=True)
class Lines:
    """A tile as it lies in memory: its rows, or its columns if it is transposed."""

    count: int
    length: int
    """In bytes, as are strides and starts here."""

    @staticmethod
    def of(rows: int, columns: int, element: ir.Type, *, by_columns: bool) -> "Lines":
        count, length = (columns, rows) if by_columns else (rows, columns)
        return Lines(count, length * (packed_bytes(element) or 1))

    @property
    def alignment(self) -> int:
        """What Vulkan asks of the pointer and the stride."""
        return min(16, self.length)

    def problem(self, start: Congruence, stride: Congruence, *, is_store: bool) -> str | None:
        if stride.step == 0 and stride.remainder < 0:
            return "has a negative stride"
        if stride.step == 0 and is_store and stride.remainder < self.length:
            return f"stores lines of {self.length} bytes only {stride.remainder} bytes apart"
        for what, distance in ("stride", stride), ("start", start):
            if distance.is_never_multiple_of(self.alignment):
                amount = f" of {distance.remainder} bytes" if distance.step == 0 else ""
                return f"has a {what}{amount} that is not a multiple of {self.alignment} bytes"
        return None


@dataclass(frozen=True)
class Access:
    op: ir.Operation

    @property
    def is_store(self) -> bool:
        return self.op.name == STORE

    @property
    def tile(self) -> Tile:
        return tile_of(self.op.operands[0] if self.is_store else self.op.result)

    @property
    def buffer(self) -> Value:
        return self.op.operands[int(self.is_store)]

    @property
    def indices(self) -> Values:
        return list(self.op.operands)[1 + self.is_store :]

    @property
    def lead(self) -> int:
        """The distance between lines, in elements of the buffer."""
        return read_integer(self.op, "leadDimension")

    @property
    def by_columns(self) -> bool:
        return "transpose" in self.op.attributes

    @property
    def lines(self) -> Lines:
        tile = self.tile
        return Lines.of(tile.rows, tile.columns, tile.element, by_columns=self.by_columns)

    def problem(self) -> str | None:
        buffer = ir.MemRefType(self.buffer.type)
        size = packed_bytes(buffer.element_type)
        if not size:
            return f"needs a buffer of numbers or of 1-D vectors, not of {buffer.element_type}"
        if len(self.indices) != buffer.rank:
            return f"has {len(self.indices)} index(es) for a buffer of rank {buffer.rank}"
        if not self._is_shared():
            return f"needs memory that the whole subgroup sees: {STORAGE_RULE}"
        start, stride = self._start() * Congruence(size), Congruence(self.lead * size)
        return self.lines.problem(start, stride, is_store=self.is_store) or self._overrun(size)

    def _is_shared(self) -> bool:
        space = ir.MemRefType(self.buffer.type).memory_space
        if space is None:
            on_device = enclosing(self.op, "gpu.module") is not None
            return not (on_device and defining_op(self.buffer, "memref.alloca"))
        if isinstance(space, ir.IntegerAttr):
            return space.value in _SHARED_SPACE_NUMBERS
        return str(space) in _SHARED_SPACES

    def _start(self) -> Congruence:
        """In elements, from the beginning of the allocation."""
        buffer = ir.MemRefType(self.buffer.type)
        if not isinstance(buffer.layout, ir.StridedLayoutAttr) and not is_plain(buffer):
            return ANY
        strides, offset = buffer.get_strides_and_offset()
        start = _static(offset)
        for index, stride in zip(self.indices, strides, strict=True):
            start += congruence(index) * _static(stride)
        return start

    def _overrun(self, size: int) -> str | None:
        buffer = ir.MemRefType(self.buffer.type)
        if not (buffer.has_static_shape and is_plain(buffer) and buffer.rank):
            return None
        strides, _ = buffer.get_strides_and_offset()
        # An index that is not known is at least 0.
        first = sum(
            (ix.known(i) or 0) * each for i, each in zip(self.indices, strides, strict=True)
        )
        end = (first + (self.lines.count - 1) * self.lead) * size + self.lines.length
        room = buffer.shape[0] * strides[0] * size
        if first < 0:
            return "starts before its buffer"
        return f"needs at least {end} bytes, but its buffer has {room}" if end > room else None


def _static(number: int) -> Congruence:
    return ANY if number == ir.ShapedType.get_dynamic_stride_or_offset() else Congruence(number)
