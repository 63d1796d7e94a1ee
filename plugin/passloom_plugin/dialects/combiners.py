"""The associative and commutative ops, with which a reduction may be regrouped."""

import math

from mlir import ir

from passloom_plugin.core.building import Value, constant, emit

# The value that leaves the other operand unchanged. Ops listed with None are idempotent: any
# number of partial results may start from the initial value itself.
_IDENTITIES: dict[str, float | None] = {
    "arith.addf": -0.0,
    "arith.addi": 0,
    "arith.mulf": 1,
    "arith.muli": 1,
    "arith.xori": 0,
    "complex.add": -0.0,
    "complex.mul": 1,
    **dict.fromkeys(
        f"arith.{name}" for name in ("andi", "ori", "maxsi", "maxui", "minsi", "minui")
    ),
    **dict.fromkeys(f"arith.{name}" for name in ("maximumf", "minimumf", "maxnumf", "minnumf")),
}
SUMS = frozenset({"arith.addf", "arith.addi", "arith.ori", "complex.add"})
PRODUCTS = frozenset({"arith.mulf", "arith.muli", "arith.andi", "arith.minui", "complex.mul"})
_ROUNDING = frozenset({"arith.addf", "arith.mulf", "complex.add", "complex.mul"})

ATOMIC_KINDS = {
    **{f"arith.{name}": name for name in ("addf", "addi", "andi", "ori")},
    **{f"arith.{name}": name for name in ("maximumf", "minimumf", "maxnumf", "minnumf")},
    **{f"arith.{name}i": name for name in ("maxs", "maxu", "mins", "minu")},
}
"""What `memref.atomic_rmw` calls the ops that every GPU has for 32 and 64 bits."""


def is_combiner(name: str) -> bool:
    return name in _IDENTITIES


def combines(name: str, of: ir.Type) -> bool:
    """Whether the op of this name takes values of that type."""
    element = of.element_type if isinstance(of, ir.VectorType | ir.RankedTensorType) else of
    if name.startswith("complex."):
        return isinstance(element, ir.ComplexType)
    return isinstance(element, ir.FloatType if name[-1] == "f" else ir.IntegerType | ir.IndexType)


def is_idempotent(name: str) -> bool:
    return is_combiner(name) and _IDENTITIES[name] is None


def rounds(name: str) -> bool:
    """Whether regrouping can change the result's last bits."""
    return name in _ROUNDING


def has_atomic(name: str, of: ir.Type) -> bool:
    return name in ATOMIC_KINDS and str(of) in ("f32", "f64", "i32", "i64")


def identity(name: str, of: ir.Type) -> Value:
    if (number := _IDENTITIES[name]) is None:
        half = 1 << (of.width if isinstance(of, ir.IntegerType) else 64) - 1
        extremes = {"maxsi": -half, "minsi": half - 1, "maximumf": -math.inf, "minimumf": math.inf}
        extremes |= {"andi": -1, "minui": -1, "ori": 0, "maxui": 0}
        number = extremes.get(name.removeprefix("arith."), math.nan)
    return constant(of, number)


def partial_start(name: str, initial: Value) -> Value:
    """What a further partial result starts from, beside the one that starts from `initial`."""
    return initial if is_idempotent(name) else identity(name, initial.type)


def combine(name: str, partials: list[Value]) -> Value:
    """Combines as a vector reduction does, so that LLVM can pack neighbours in one register."""
    if len(partials) == 1:
        return partials[0]
    return emit(name, combine(name, partials[::2]), combine(name, partials[1::2]))
