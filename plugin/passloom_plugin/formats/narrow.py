"""Values that are stored in fewer bits than their type has."""

from mlir import ir

from passloom_plugin.core.building import Value, emit


def widened(bits: Value, stored: str, to: ir.Type) -> Value:
    """`bits` are those of a value of the type `stored`, which `to` holds exactly."""
    if stored.startswith("f"):
        return emit("arith.extf", emit("arith.bitcast", bits, to=ir.Type.parse(stored)), to=to)
    return emit("arith.sitofp" if isinstance(to, ir.FloatType) else "arith.extsi", bits, to=to)


def can_widen(stored: str, to: ir.Type) -> bool:
    kinds = ir.FloatType if stored.startswith("f") else ir.FloatType | ir.IntegerType
    return isinstance(to, kinds) and to.width > int(stored[1:])
