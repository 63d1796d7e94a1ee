"""Index arithmetic that folds Python ints, so that emitted IR has no `x * 1` or `x + 0`."""

from collections.abc import Iterator, Sequence

from mlir import ir

from passloom_plugin.core.building import (
    AT_MOST,
    EQUAL,
    LESS,
    SIGNED_LESS,
    UNEQUAL,
    Value,
    constant,
    create,
    element_bytes,
    element_type,
    emit,
    integer,
    integer_attr,
)
from passloom_plugin.core.traversal import AnyOp, defining_op

Index = Value | int


def value(index: Index) -> Value:
    if isinstance(index, int):
        return constant(ir.IndexType.get(), index)
    return index


def values(indices: Sequence[Index]) -> list[Value]:
    return [value(index) for index in indices]


def _alike(a: Index, b: Index) -> tuple[Value, Value]:
    """An int takes the type of the other operand, which may be a narrower integer."""
    if isinstance(a, int):
        return (value(a), value(b)) if isinstance(b, int) else (constant(b.type, a), b)
    return a, constant(a.type, b) if isinstance(b, int) else b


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
    return b if is_int(a, 0) else a if is_int(b, 0) else emit("arith.addi", *_alike(a, b))


def sub(a: Index, b: Index) -> Index:
    if isinstance(a, int) and isinstance(b, int):
        return a - b
    return a if is_int(b, 0) else emit("arith.subi", *_alike(a, b))


def mul(a: Index, b: Index) -> Index:
    if isinstance(a, int) and isinstance(b, int):
        return a * b
    if is_int(a, 0) or is_int(b, 0):
        return 0
    return b if is_int(a, 1) else a if is_int(b, 1) else emit("arith.muli", *_alike(a, b))


def div(a: Index, b: Index) -> Index:
    if isinstance(a, int) and isinstance(b, int):
        return a // b
    return a if is_int(b, 1) else emit("arith.divui", *_alike(a, b))


def ceil_div(a: Index, b: Index) -> Index:
    return div(add(a, sub(b, 1)), b)


def shift_left(a: Index, bits: Index) -> Index:
    return mul(a, 1 << bits) if isinstance(bits, int) else emit("arith.shli", *_alike(a, bits))


def shift_right(a: Index, bits: Index) -> Index:
    return div(a, 1 << bits) if isinstance(bits, int) else emit("arith.shrui", *_alike(a, bits))


def low_bits(a: Index, bits: Index) -> Index:
    if is_int(bits, 0):
        return 0
    return emit("arith.andi", *_alike(a, sub(shift_left(1, bits), 1)))


def rem(a: Index, b: Index) -> Value:
    return emit("arith.remui", *_alike(a, b))


def round_down(a: Index, multiple: int) -> Index:
    return mul(div(a, multiple), multiple)


def minimum(a: Index, b: Index) -> Index:
    if isinstance(a, int) and isinstance(b, int):
        return min(a, b)
    return emit("arith.minui", *_alike(a, b))


def maximum(a: Index, b: Index) -> Index:
    if isinstance(a, int) and isinstance(b, int):
        return max(a, b)
    return emit("arith.maxui", *_alike(a, b))


def signed_maximum(a: Index, b: Index) -> Value:
    return emit("arith.maxsi", *_alike(a, b))


def less(a: Index, b: Index) -> Value:
    return emit("arith.cmpi", *_alike(a, b), predicate=integer_attr(LESS))


def signed_less(a: Index, b: Index) -> Value:
    """As `scf.for` compares its bounds."""
    return emit("arith.cmpi", *_alike(a, b), predicate=integer_attr(SIGNED_LESS))


def at_most(a: Index, b: Index) -> Value:
    return emit("arith.cmpi", *_alike(a, b), predicate=integer_attr(AT_MOST))


def unequal(a: Index, b: Index) -> Value:
    return emit("arith.cmpi", *_alike(a, b), predicate=integer_attr(UNEQUAL))


def equal(a: Index, b: Index) -> Value:
    return emit("arith.cmpi", *_alike(a, b), predicate=integer_attr(EQUAL))


def select(condition: Value, a: Index, b: Index) -> Value:
    return emit("arith.select", condition, *_alike(a, b))


def load(buffer: Value, at: Sequence[Index]) -> Value:
    """An element of a buffer of unsigned integers, as an index."""
    return cast(emit("memref.load", buffer, *values(at)), ir.IndexType.get())


def store(index: Index, buffer: Value, at: Sequence[Index]) -> None:
    """Into a buffer of unsigned integers, which must be wide enough."""
    create("memref.store", [cast(value(index), element_type(buffer)), buffer, *values(at)])


def cast(number: Value, to: ir.Type) -> Value:
    """Between `index` and an unsigned integer; `i1` counts as 0 or 1."""
    return number if number.type == to else emit("arith.index_castui", number, to=to)


def of_width(bits: int) -> ir.Type:
    """The type of positions or coordinates, where 0 stands for `index`."""
    return integer(bits) if bits else ir.IndexType.get()


def mixed(op: AnyOp, attribute: str, dynamic: Iterator[Value]) -> list[Index]:
    """A list of static numbers in which the placeholders are filled in from `dynamic`."""
    numbers = ir.DenseI64ArrayAttr(op.attributes[attribute])
    return [next(dynamic) if n == ir.ShapedType.get_dynamic_size() else n for n in numbers]


def size_of(shaped: Value, dimension: int) -> Value:
    dialect = "memref" if isinstance(shaped.type, ir.MemRefType) else "tensor"
    return emit(f"{dialect}.dim", shaped, value(dimension))


def bytes_of(buffer: Value) -> Index:
    total: Index = element_bytes(buffer)
    for dimension in range(ir.ShapedType(buffer.type).rank):
        total = mul(total, size_of(buffer, dimension))
    return total


def is_int(index: Index, number: int) -> bool:
    return isinstance(index, int) and index == number
