"""The associative and commutative ops, with which a reduction may be regrouped."""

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


def is_combiner(name: str) -> bool:
    return name in _IDENTITIES


def is_idempotent(name: str) -> bool:
    return is_combiner(name) and _IDENTITIES[name] is None


def rounds(name: str) -> bool:
    """Whether regrouping can change the result's last bits."""
    return name in _ROUNDING


def partial_start(name: str, initial: Value) -> Value:
    """What a further partial result starts from, beside the one that starts from `initial`."""
    identity = _IDENTITIES[name]
    return initial if identity is None else constant(initial.type, identity)


def combine(name: str, partials: list[Value]) -> Value:
    """Combines as a vector reduction does, so that LLVM can pack neighbours in one register."""
    if len(partials) == 1:
        return partials[0]
    return emit(name, combine(name, partials[::2]), combine(name, partials[1::2]))
