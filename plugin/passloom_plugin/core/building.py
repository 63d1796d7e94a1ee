"""Typed ways to make an op at the current insertion point.

The generated dialect builders are untyped and three times slower than `Operation.create`.
"""

import operator
from collections.abc import Iterable, Sequence
from typing import Any

from mlir import ir

Value = ir.Value[Any]
Values = list[Value]

# Predicates of arith.cmpi; the last two are unsigned.
EQUAL, UNEQUAL, SIGNED_LESS, LESS, AT_MOST = 0, 1, 2, 6, 7
_UNORDERED_OR_UNEQUAL = 13  # Of arith.cmpf.
COMPARISONS = (operator.eq, operator.ne, *[operator.lt, operator.le, operator.gt, operator.ge] * 2)
"""By predicate of arith.cmpi. Signed and unsigned agree only on numbers that are not negative."""
CONSTANTS = ("arith.constant", "complex.constant")


def create(
    name: str,
    operands: Sequence[Value] = (),
    types: Sequence[ir.Type] = (),
    /,
    *,
    regions: int = 0,
    **attributes: ir.Attribute,
) -> ir.Operation:
    op = ir.Operation.create(name, list(types), list(operands), attributes, regions=regions)
    return op.operation


def emit(
    name: str, /, *operands: Value, to: ir.Type | None = None, **attributes: ir.Attribute
) -> Value:
    """The one result of a new op. Its type is `to`, or else what MLIR infers."""
    types = None if to is None else [to]
    return ir.Operation.create(name, types, operands, attributes, infer_type=to is None).result


def constant(of: ir.Type, number: float) -> Value:
    """A scalar constant, or a vector filled with one."""
    if isinstance(of, ir.ComplexType):
        parts = [ir.FloatAttr.get(of.element_type, part) for part in (number, 0.0)]
        return emit("complex.constant", to=of, value=ir.ArrayAttr.get(parts))
    if isinstance(of, ir.VectorType):
        return emit("vector.broadcast", constant(of.element_type, number), to=of)
    if isinstance(of, ir.FloatType):
        return emit("arith.constant", to=of, value=ir.FloatAttr.get(of, number))
    return emit("arith.constant", to=of, value=ir.IntegerAttr.get(of, int(number)))


def literal_of(op: ir.Operation | ir.OpView) -> ir.Attribute | None:
    """The value of a constant op. None for dense complex elements, which the bindings refuse."""
    try:
        return op.attributes["value"]
    except TypeError:
        return None


def is_zero(scalar: Value) -> bool:
    op = scalar.owner
    if isinstance(op, ir.Block) or not op.operation.name.endswith(".constant"):
        return False
    literal = op.attributes["value"]
    parts = list(literal) if isinstance(literal, ir.ArrayAttr) else [literal]
    return all(
        isinstance(each, ir.FloatAttr | ir.IntegerAttr) and each.value == 0 for each in parts
    )


def is_nonzero(scalar: Value) -> Value:
    """NaN counts as not zero."""
    zero = constant(scalar.type, 0)
    if isinstance(scalar.type, ir.ComplexType):
        return emit("complex.neq", scalar, zero)
    if isinstance(scalar.type, ir.FloatType):
        return emit("arith.cmpf", scalar, zero, predicate=integer_attr(_UNORDERED_OR_UNEQUAL))
    return emit("arith.cmpi", scalar, zero, predicate=integer_attr(UNEQUAL))


def summed(a: Value, b: Value) -> Value:
    if isinstance(a.type, ir.ComplexType):
        return emit("complex.add", a, b)
    return emit("arith.addf" if isinstance(a.type, ir.FloatType) else "arith.addi", a, b)


def allocate(shape: Sequence[Value | int], element: ir.Type, *, stack: bool = False) -> Value:
    dynamic = [size for size in shape if not isinstance(size, int)]
    sizes = [size if isinstance(size, int) else ir.ShapedType.get_dynamic_size() for size in shape]
    return emit(
        "memref.alloca" if stack else "memref.alloc",
        *dynamic,
        to=ir.MemRefType.get(sizes, element),
        operandSegmentSizes=segments(len(dynamic), 0),
        alignment=integer_attr(64),
    )


def strided_metadata(buffer: Value) -> Values:
    """The allocation, the offset, each size and then each stride."""
    op = ir.Operation.create("memref.extract_strided_metadata", None, [buffer], infer_type=True)
    return list(op.results)


def vector_from(elements: Values) -> Value:
    of = ir.VectorType.get([len(elements)], elements[0].type)
    return emit("vector.from_elements", *elements, to=of)


def elements_of(vector: Value) -> Values:
    of = ir.VectorType(vector.type)
    return list(create("vector.to_elements", [vector], [of.element_type] * of.shape[0]).results)


def declare_function(
    name: str, inputs: Sequence[ir.Type], results: Sequence[ir.Type]
) -> ir.Operation:
    """A private `func.func` that has no body yet."""
    return create(
        "func.func",
        regions=1,
        sym_name=ir.StringAttr.get(name),
        sym_visibility=ir.StringAttr.get("private"),
        function_type=ir.TypeAttr.get(ir.FunctionType.get(list(inputs), list(results))),
    )


def types_of(values: Iterable[Value]) -> list[ir.Type]:
    return [value.type for value in values]


def element_type(shaped: Value) -> ir.Type:
    return ir.ShapedType(shaped.type).element_type


def is_contiguous(buffer: Value) -> bool:
    """Whether it has the default layout and memory space."""
    memory = ir.MemRefType(buffer.type)
    return memory == ir.MemRefType.get(memory.shape, memory.element_type)


def element_bytes(buffer: Value) -> int:
    """For a buffer of numbers. `memrefs.padded_bytes` also knows vectors and odd widths."""
    element, parts = element_type(buffer), 1
    if isinstance(element, ir.ComplexType):
        element, parts = element.element_type, 2
    bits = element.width if isinstance(element, ir.IntegerType | ir.FloatType) else 64
    return parts * max(bits // 8, 1)


def integer(width: int) -> ir.Type:
    return ir.IntegerType.get_signless(width)


def integer_attr(number: int, width: int = 64) -> ir.Attribute:
    return ir.IntegerAttr.get(integer(width), number)


def index_attr(number: int) -> ir.Attribute:
    return ir.IntegerAttr.get(ir.IndexType.get(), number)


def segments(*sizes: int) -> ir.Attribute:
    return ir.DenseI32ArrayAttr.get(list(sizes))


def read_integer(op: ir.Operation | ir.OpView, name: str) -> int:
    return ir.IntegerAttr(op.attributes[name]).value
