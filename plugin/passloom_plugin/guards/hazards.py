"""Guards a program's own accesses, divisions and loop steps, whose faults would be fatal.

A guard has an effect, so it would keep a loop from threads and vectors. These guards therefore go
in after the schedule. Until then, labels tell the program's accesses from those of our passes.
"""

import math

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, constant, emit
from passloom_plugin.core.control import any_of, negate
from passloom_plugin.core.options import option
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.patterns import MODIFIED, Rewrite, apply_once, pattern
from passloom_plugin.core.traversal import defining_op, ops_in
from passloom_plugin.dialects.facts import GUARDED
from passloom_plugin.formats.types import is_sparse
from passloom_plugin.guards.allocations import guard_allocation
from passloom_plugin.guards.failures import require

HAZARDS = "loom.hazards"
"""On a module: which of "accesses", "divisions" and "steps" the program itself has."""

# Where each has its buffer, which its indices follow.
_BUFFER_AT = {
    "memref.load": 0,
    "memref.store": 1,
    "memref.atomic_rmw": 1,
    "vector.load": 0,
    "vector.store": 1,
}
_ACCESSES = _BUFFER_AT | {"tensor.extract": 0, "tensor.insert": 1}
_SIGNED_REMAINDERS = ("arith.remsi", "index.rems")
_SIGNED_QUOTIENTS = (
    *(f"arith.{name}divsi" for name in ("", "ceil", "floor")),
    *(f"index.{name}divs" for name in ("", "ceil", "floor")),
)
_DIVISIONS = (
    *_SIGNED_REMAINDERS,
    *_SIGNED_QUOTIENTS,
    *("arith.divui", "arith.ceildivui", "arith.remui"),
    *("index.divu", "index.ceildivu", "index.remu"),
)


class FindHazards(Pass, name="loom-find-hazards", anchor="builtin.module"):
    """Note which kinds of guard `loom-guard-hazards` must add, and label the program's accesses."""

    def run(self, root: ir.Operation) -> None:
        found = _hazards_of(root)
        for op in ops_in(root, *_ACCESSES, *_DIVISIONS, "scf.for"):
            if op.name in _ACCESSES and _is_indexed(op.operands[_ACCESSES[op.name]]):
                found.add("accesses")
            elif op.name in _DIVISIONS and _may_trap(op):
                found.add("divisions")
            elif op.name == "scf.for" and not _is_positive(op.operands[2]):
                found.add("steps")
        if found:
            root.attributes[HAZARDS] = ir.ArrayAttr.get(list(map(ir.StringAttr.get, sorted(found))))
        LabelAccesses(guarded=True).run(root)


class LabelAccesses(Pass, name="loom-label-accesses", anchor="builtin.module"):
    """Label each load and store that has no label yet, if the program has accesses of its own.

    `guarded=false` comes before a step that may rebuild the program's accesses without their
    labels, such as bufferization or a user's pass. `guarded=true` comes after it.
    """

    guarded: bool = option(True, "Whether `loom-guard-hazards` is to guard them")

    def run(self, root: ir.Operation) -> None:
        for op in ops_in(root, *_BUFFER_AT) if "accesses" in _hazards_of(root) else ():
            if GUARDED not in op.attributes:
                op.attributes[GUARDED] = ir.BoolAttr.get(self.guarded)


class GuardHazards(Pass, name="loom-guard-hazards", anchor="builtin.module"):
    """Guard what `loom-find-hazards` found, and the size of each allocation."""

    def run(self, root: ir.Operation) -> None:
        rules = {"accesses": _guard_access, "divisions": _guard_division, "steps": _guard_step}
        chosen = [rule for kind, rule in rules.items() if kind in _hazards_of(root)]
        apply_once(root, [guard_allocation, *chosen])
        if HAZARDS in root.attributes:
            del root.attributes[HAZARDS]


def _hazards_of(module: ir.Operation) -> set[str]:
    listed = ir.ArrayAttr(module.attributes[HAZARDS]) if HAZARDS in module.attributes else ()
    return {ir.StringAttr(each).value for each in listed}


def _is_indexed(shaped: Value) -> bool:
    """An access to a sparse tensor becomes many, and is guarded before it is lowered."""
    return ir.ShapedType(shaped.type).rank > 0 and not is_sparse(shaped.type)


@pattern(*_BUFFER_AT)
def _guard_access(op: ir.OpView) -> Rewrite:
    if GUARDED not in op.attributes:
        return None
    is_guarded = op.attributes[GUARDED] == ir.BoolAttr.get(True)
    del op.attributes[GUARDED]
    if not is_guarded:
        return MODIFIED
    at = _BUFFER_AT[op.operation.name]
    buffer, *indices = list(op.operands)[at:]
    moved = (op.operands[0] if at else op.result).type
    is_element = moved == ir.ShapedType(buffer.type).element_type
    spans = [*[1] * len(indices), *(() if is_element else ir.ShapedType(moved).shape)]
    # loom-vectorize reads complex numbers as twice as many reals, in a buffer of the same shape.
    scale = 2 if _is_cast_from_complex(buffer) else 1
    for dimension, (index, span) in enumerate(zip(indices, spans[-len(indices) :], strict=False)):
        first, size = ix.value(ix.div(index, scale)), ix.size_of(buffer, dimension)
        message = f"an index must be less than dimension {dimension} of its array"
        for each in dict.fromkeys([first, ix.value(ix.add(first, max(span // scale - 1, 0)))]):
            require(ix.less(each, size), op, message, [each, size])
    return MODIFIED


def _is_cast_from_complex(buffer: Value) -> bool:
    cast = defining_op(buffer, "builtin.unrealized_conversion_cast")
    source = cast.operands[0].type if cast and len(cast.operands) else None
    return isinstance(source, ir.MemRefType) and isinstance(source.element_type, ir.ComplexType)


def _may_trap(division: ir.Operation | ir.OpView) -> bool:
    return not _is_positive(division.operands[1])


def _is_positive(number: Value) -> bool:
    if broadcast := defining_op(number, "vector.broadcast"):
        number = broadcast.operands[0]
    return (ix.known(number) or 0) > 0


@pattern(*_DIVISIONS)
def _guard_division(op: ir.OpView) -> Rewrite:
    if not _may_trap(op):
        return None
    name, (dividend, divisor) = op.operation.name, op.operands
    of = divisor.type
    is_zero = ix.equal(divisor, constant(of, 0))
    require(negate(_any(is_zero)), op, "integer division by zero")
    if name in _SIGNED_REMAINDERS:
        # The processor traps on the least integer modulo -1, which is 0 like anything modulo 1.
        is_minus_one = ix.equal(divisor, constant(of, -1))
        op.operands[1] = emit("arith.select", is_minus_one, constant(of, 1), divisor)
    elif name in _SIGNED_QUOTIENTS:
        # Only the least integer and zero are their own negations.
        negated = emit("arith.subi", constant(of, 0), dividend)
        is_least = emit(
            "arith.andi",
            ix.equal(dividend, negated),
            ix.unequal(dividend, constant(of, 0)),
        )
        overflows = emit("arith.andi", is_least, ix.equal(divisor, constant(of, -1)))
        message = "integer division overflows: the least integer is divided by -1"
        require(negate(_any(overflows)), op, message)
    return MODIFIED


@pattern("scf.for")
def _guard_step(op: ir.OpView) -> Rewrite:
    start, stop, step = list(op.operands)[:3]
    if _is_positive(step):
        return None
    zero = constant(step.type, 0)
    if "unsignedCmp" in op.attributes:
        runs, advances = ix.less(start, stop), ix.unequal(step, zero)
    else:
        runs, advances = ix.signed_less(start, stop), ix.signed_less(zero, step)
    require(any_of([advances, negate(runs)]), op, "'scf.for' needs a positive step")
    return MODIFIED


def _any(flags: Value) -> Value:
    if not isinstance(flags.type, ir.VectorType):
        return flags
    count, flag = math.prod(flags.type.shape), flags.type.element_type
    if flags.type.rank != 1:
        flags = emit("vector.shape_cast", flags, to=ir.VectorType.get([count], flag))
    return emit("vector.reduction", flags, to=flag, kind=ir.Attribute.parse("#vector.kind<or>"))
