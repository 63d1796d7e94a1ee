"""Assertions for what a GPU would get wrong in silence."""

from collections.abc import Sequence
from dataclasses import dataclass

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, constant, element_type, emit, strided_metadata
from passloom_plugin.core.control import Condition, all_of, any_of, as_value, require
from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.core.indices import Index
from passloom_plugin.core.memrefs import is_plain
from passloom_plugin.core.patterns import MODIFIED, Rewrite, pattern


@dataclass(frozen=True)
class AccessStart:
    """An element of a buffer, from which an access runs on through memory."""

    allocation: Value
    offset: Index
    """From the start of the allocation. Like `room`, it counts elements of the buffer."""
    room: Index
    """From here to the end of the buffer."""
    is_inside: Condition

    @staticmethod
    def of(buffer: Value, indices: Sequence[Value]) -> "AccessStart":
        of = ir.MemRefType(buffer.type)
        if not (is_plain(of) or isinstance(of.layout, ir.StridedLayoutAttr)):
            raise PassError(None, f"cannot address {of}: give it a strided layout")
        allocation, first, *rest = strided_metadata(buffer)
        sizes, strides = rest[: of.rank], rest[of.rank :]
        offset: Index = first
        room: Index = 1
        for index, size, stride in zip(indices, sizes, strides, strict=True):
            offset = ix.add(offset, ix.mul(index, stride))
            room = ix.add(room, ix.mul(ix.sub(ix.sub(size, 1), index), stride))
        return AccessStart(allocation, offset, room, all_of(list(map(ix.less, indices, sizes))))

    def holds(self, count: int) -> Condition:
        # A negative stride makes the room negative, which an unsigned comparison takes for huge.
        return all_of([self.is_inside, ix.less(ix.sub(self.room, count), 2**63 - 1)])


@pattern(
    "memref.load",
    "memref.store",
    "memref.atomic_rmw",
    "memref.generic_atomic_rmw",
    "vector.load",
    "vector.store",
)
def check_bounds(op: ir.OpView) -> Rewrite:
    name = op.operation.name
    buffer, *indices = list(op.operands)[name.endswith((".store", ".atomic_rmw")) :]
    moved = (op.operands[0] if name.endswith(".store") else op.result).type
    inside = [ix.less(index, ix.size_of(buffer, at)) for at, index in enumerate(indices)]
    if isinstance(moved, ir.VectorType) and moved != element_type(buffer) and moved.rank:
        *rows, length = moved.shape
        first = [*indices[: -moved.rank]]
        last_row = [ix.add(at, n - 1) for at, n in zip(indices[len(first) :], rows, strict=False)]
        place = AccessStart.of(buffer, [*first, *ix.values(last_row), indices[-1]])
        require(all_of([*inside, place.holds(length)]), f"'{name}' goes outside its buffer")
    else:
        require(all_of(inside), f"'{name}' has an index outside its buffer")
    return MODIFIED


@pattern(
    "arith.ceildivsi",
    "arith.ceildivui",
    "arith.divsi",
    "arith.divui",
    "arith.floordivsi",
    "arith.remsi",
    "arith.remui",
)
def check_division(op: ir.OpView) -> Rewrite:
    """The CPU would trap, and end the process."""
    dividend, divisor = op.operands
    of, name = divisor.type, op.operation.name
    if not isinstance(of, ir.IntegerType | ir.IndexType) or (ix.known(divisor) or 0) > 0:
        return None
    conditions: list[Condition] = [ix.unequal(divisor, constant(of, 0))]
    if name.endswith("si"):
        least = -(2 ** ((of.width if isinstance(of, ir.IntegerType) else 64) - 1))
        pairs = (dividend, least), (divisor, -1)
        conditions.append(any_of([ix.unequal(value, constant(of, bad)) for value, bad in pairs]))
    is_defined = as_value(all_of(conditions))
    require(is_defined, f"'{name}' divides by zero or overflows")
    # A division that all threads share moves ahead of their assertions.
    op.operands[1] = emit("arith.select", is_defined, divisor, constant(of, 1))
    return MODIFIED


CHECKS = (check_bounds, check_division)
