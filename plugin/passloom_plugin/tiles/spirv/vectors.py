"""Rules that take one-dimensional vectors apart and put them together."""

from mlir import ir

from passloom_plugin.core.building import Value, Values, integer
from passloom_plugin.tiles.spirv.instructions import (
    bitcast,
    bits,
    from_lanes,
    instruction,
    lanes,
    literal,
    predicate,
    resize,
    select,
)
from passloom_plugin.tiles.spirv.translation import Rules, Translation, lane_type
from passloom_plugin.tiles.spirv.types import bits_of, converted, lane_count

RULES = Rules()


@RULES.on_lanes("vector.broadcast", "vector.shape_cast")
def _repeat(op: ir.Operation, scalar: Value) -> Value:
    return scalar


@RULES.on("vector.from_elements")
def _from_elements(_: Translation, op: ir.Operation, *scalars: Value) -> Value:
    return from_lanes(scalars, op.result.type)


@RULES.on("vector.to_elements")
def _to_elements(_: Translation, op: ir.Operation, vector: Value) -> Values:
    return lanes(vector, op.operands[0].type)


@RULES.on("vector.extract")
def _extract(_: Translation, op: ir.Operation, vector: Value, at: Value | None = None) -> Value:
    scalars = lanes(vector, op.operands[0].type)
    if at is None:
        return scalars[_integers(op, "static_position")[0]]
    found = scalars[0]
    for number, scalar in enumerate(scalars[1:], 1):
        found = select(predicate("IEqual", at, literal(at.type, number)), scalar, found)
    return found


@RULES.on("vector.insert")
def _insert(
    _: Translation, op: ir.Operation, new: Value, vector: Value, at: Value | None = None
) -> Value:
    scalars = lanes(vector, op.result.type)
    if at is None:
        scalars[_integers(op, "static_position")[0]] = new
    else:
        scalars = [
            select(predicate("IEqual", at, literal(at.type, n)), new, old)
            for n, old in enumerate(scalars)
        ]
    return from_lanes(scalars, op.result.type)


@RULES.on("vector.shuffle")
def _shuffle(_: Translation, op: ir.Operation, first: Value, second: Value) -> Value:
    scalars = lanes(first, op.operands[0].type) + lanes(second, op.operands[1].type)
    return from_lanes([scalars[number] for number in _integers(op, "mask")], op.result.type)


@RULES.on("vector.extract_strided_slice")
def _slice(_: Translation, op: ir.Operation, vector: Value) -> Value:
    scalars = lanes(vector, op.operands[0].type)[_offset(op) :]
    return from_lanes(scalars[: lane_count(op.result.type)], op.result.type)


@RULES.on("vector.insert_strided_slice")
def _insert_slice(_: Translation, op: ir.Operation, part: Value, vector: Value) -> Value:
    start, scalars = _offset(op), lanes(vector, op.result.type)
    new = lanes(part, op.operands[0].type)
    scalars[start : start + len(new)] = new
    return from_lanes(scalars, op.result.type)


def _offset(op: ir.Operation) -> int:
    return ir.IntegerAttr(ir.ArrayAttr(op.attributes["offsets"])[0]).value


@RULES.on("vector.bitcast")
def _bitcast(_: Translation, op: ir.Operation, vector: Value) -> Value:
    if converted(op.result.type) == vector.type:
        return vector
    scalars, to = list(map(bits, lanes(vector, op.operands[0].type))), lane_type(op)
    old, new, whole = bits_of(scalars[0].type), bits_of(to), integer(bits_of(to))
    if old >= new:
        scalars = [
            resize(instruction("ShiftRightLogical", each, literal(each.type, shift)), whole)
            for each in scalars
            for shift in range(0, old, new)
        ]
    else:
        size = new // old
        scalars = [_joined(scalars[at : at + size], whole) for at in range(0, len(scalars), size)]
    return from_lanes([bitcast(each, to) for each in scalars], op.result.type)


def _joined(parts: Values, whole: ir.Type) -> Value:
    """The first part is the lowest."""
    total = resize(parts[0], whole)
    for number, part in enumerate(parts[1:], 1):
        shift = literal(whole, number * bits_of(part.type))
        moved = instruction("ShiftLeftLogical", resize(part, whole), shift)
        total = instruction("BitwiseOr", total, moved)
    return total


def _integers(op: ir.Operation, name: str) -> list[int]:
    return list(ir.DenseI64ArrayAttr(op.attributes[name]))
