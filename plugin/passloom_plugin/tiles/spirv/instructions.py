"""Builds single SPIR-V instructions at the insertion point."""

from collections.abc import Sequence

from mlir import ir

from passloom_plugin.core.building import Value, Values, create, emit, integer
from passloom_plugin.core.indices import is_int
from passloom_plugin.tiles.spirv.types import (
    bits_of,
    converted,
    is_bool,
    is_float,
    lane_count,
    scalar_of,
    word,
)

Word = Value | int


def instruction(name: str, *operands: Value, to: ir.Type | None = None) -> Value:
    """Its type is `to`, or else that of the first operand."""
    return emit(f"spirv.{name}", *operands, to=operands[0].type if to is None else to)


def predicate(name: str, *operands: Value) -> Value:
    return instruction(name, *operands, to=integer(1))


def arithmetic(name: str, *operands: Value, to: ir.Type | None = None) -> Value:
    """A float instruction that the driver may neither fuse nor reassociate."""
    to = operands[0].type if to is None else to
    return emit(f"spirv.{name}", *operands, to=to, no_contraction=ir.UnitAttr.get())


def literal(of: ir.Type, number: float) -> Value:
    if is_float(of):
        return emit("spirv.Constant", to=of, value=ir.FloatAttr.get(of, number))
    half = 1 << bits_of(of) - 1
    wrapped = (int(number) + half) % (2 * half) - half
    return emit("spirv.Constant", to=of, value=ir.IntegerAttr.get(of, wrapped))


def as_word(number: Word) -> Value:
    return literal(word(), number) if isinstance(number, int) else number


def add(a: Word, b: Word) -> Word:
    if isinstance(a, int) and isinstance(b, int):
        return a + b
    return b if is_int(a, 0) else a if is_int(b, 0) else instruction("IAdd", as_word(a), as_word(b))


def multiply(a: Word, b: Word) -> Word:
    if isinstance(a, int) and isinstance(b, int):
        return a * b
    return b if is_int(a, 1) else a if is_int(b, 1) else instruction("IMul", as_word(a), as_word(b))


def select(condition: Value, then: Value, otherwise: Value) -> Value:
    return instruction("Select", condition, then, otherwise, to=then.type)


def bitcast(value: Value, to: ir.Type) -> Value:
    return value if value.type == to else instruction("Bitcast", value, to=to)


def bits(value: Value) -> Value:
    return bitcast(value, integer(bits_of(value.type)))


def resize(value: Value, to: ir.Type, *, signed: bool = False) -> Value:
    """An integer or a boolean in another width."""
    if value.type == to:
        return value
    if is_bool(value.type):
        return select(value, literal(to, -1 if signed else 1), literal(to, 0))
    if is_bool(to):
        one = literal(value.type, 1)
        return predicate("IEqual", instruction("BitwiseAnd", value, one), one)
    return instruction("SConvert" if signed else "UConvert", value, to=to)


def component(composite: Value, number: int, of: ir.Type) -> Value:
    indices = ir.ArrayAttr.get([ir.IntegerAttr.get(word(), number)])
    return emit("spirv.CompositeExtract", composite, to=of, indices=indices)


def lanes(value: Value, source_type: ir.Type) -> Values:
    """The scalars in the translation of a vector. A scalar is one lane."""
    count, scalar = lane_count(source_type), converted(scalar_of(source_type))
    if count == 1:
        return [value]
    if not _is_packed(source_type):
        return [component(value, number, scalar) for number in range(count)]
    part = ir.VectorType.get([32 // bits_of(scalar)], scalar)
    words = [component(value, number, word()) for number in range(lane_count(value.type))]
    return [lane for each in words for lane in lanes(bitcast(each, part), part)]


def from_lanes(scalars: Sequence[Value], source_type: ir.Type) -> Value:
    if len(scalars) == 1:
        return scalars[0]
    if _is_packed(source_type):
        size = 32 // bits_of(scalars[0].type)
        part = ir.VectorType.get([size], scalars[0].type)
        scalars = [
            bitcast(from_lanes(scalars[start : start + size], part), word())
            for start in range(0, len(scalars), size)
        ]
    return instruction("CompositeConstruct", *scalars, to=converted(source_type))


def read(pointer: Value, of: ir.Type) -> Value:
    return instruction("Load", pointer, to=of)


def write(pointer: Value, value: Value) -> None:
    create("spirv.Store", [pointer, value])


def _is_packed(source_type: ir.Type) -> bool:
    return lane_count(source_type) > 4 and isinstance(converted(source_type), ir.VectorType)
