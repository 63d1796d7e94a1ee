"""Index arithmetic that folds Python ints, so that emitted IR has no `x * 1` or `x + 0`."""

from collections.abc import Sequence

from mlir import ir

from passloom_plugin.core.building import Value, constant, element_bytes, emit, integer_attr
from passloom_plugin.core.traversal import defining_op

Index = Value | int

_EQUAL, _UNSIGNED_LESS = 0, 6  # arith.cmpi predicates


def value(index: Index) -> Value:
    if isinstance(index, int):
        return constant(ir.IndexType.get(), index)
    return index


def values(indices: Sequence[Index]) -> list[Value]:
    return [value(index) for index in indices]


def known(index: Index) -> int | None:
    """The integer that `index` is, if it is a constant."""
    if isinstance(index, int):
        return index
    op = defining_op(index, "arith.constant")
    literal = None if op is None else op.attributes["value"]
    return int(literal.value) if isinstance(literal, ir.IntegerAttr | ir.BoolAttr) else None


def add(a: Index, b: Index) -> Index:
    if isinstance(a, int) and isinstance(b, int):
        return a + b
    return b if _is(a, 0) else a if _is(b, 0) else emit("arith.addi", value(a), value(b))


def sub(a: Index, b: Index) -> Index:
    if isinstance(a, int) and isinstance(b, int):
        return a - b
    return a if _is(b, 0) else emit("arith.subi", value(a), value(b))


def mul(a: Index, b: Index) -> Index:
    if isinstance(a, int) and isinstance(b, int):
        return a * b
    if _is(a, 0) or _is(b, 0):
        return 0
    return b if _is(a, 1) else a if _is(b, 1) else emit("arith.muli", value(a), value(b))


def div(a: Index, b: Index) -> Index:
    if isinstance(a, int) and isinstance(b, int):
        return a // b
    return a if _is(b, 1) else emit("arith.divui", value(a), value(b))


def rem(a: Index, b: Index) -> Value:
    return emit("arith.remui", value(a), value(b))


def round_down(a: Index, multiple: int) -> Index:
    return mul(div(a, multiple), multiple)


def minimum(a: Index, b: Index) -> Index:
    if isinstance(a, int) and isinstance(b, int):
        return min(a, b)
    return emit("arith.minui", value(a), value(b))


def maximum(a: Index, b: Index) -> Index:
    if isinstance(a, int) and isinstance(b, int):
        return max(a, b)
    return emit("arith.maxui", value(a), value(b))


def less(a: Index, b: Index) -> Value:
    return emit("arith.cmpi", value(a), value(b), predicate=integer_attr(_UNSIGNED_LESS))


def equal(a: Index, b: Index) -> Value:
    return emit("arith.cmpi", value(a), value(b), predicate=integer_attr(_EQUAL))


def select(condition: Value, a: Index, b: Index) -> Value:
    return emit("arith.select", condition, value(a), value(b))


def load(buffer: Value, at: Sequence[Index]) -> Value:
    """An element of a buffer of unsigned integers, as an index."""
    element = emit("memref.load", buffer, *values(at))
    if isinstance(element.type, ir.IndexType):
        return element
    return emit("arith.index_castui", element, to=ir.IndexType.get())


def size_of(shaped: Value, dimension: int) -> Value:
    dialect = "memref" if isinstance(shaped.type, ir.MemRefType) else "tensor"
    return emit(f"{dialect}.dim", shaped, value(dimension))


def bytes_of(buffer: Value) -> Index:
    total: Index = element_bytes(buffer)
    for dimension in range(ir.ShapedType(buffer.type).rank):
        total = mul(total, size_of(buffer, dimension))
    return total


def _is(index: Index, number: int) -> bool:
    return isinstance(index, int) and index == number
