"""Guards a program's own accesses, divisions and loop steps, whose faults would be fatal.

A guard has an effect, so it would keep a loop from threads and vectors. The guards therefore go in
after the schedule. Until then an access carries a mark in its location, which rewrites preserve.
"""

import math
from dataclasses import dataclass

from mlir import ir

from passloom.compiler.guards.guards import Guards
from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, constant, emit
from passloom_plugin.core.control import any_of, negate
from passloom_plugin.core.patterns import MODIFIED, Pattern, Rewrite, pattern
from passloom_plugin.core.traversal import defining_op, ops_in
from passloom_plugin.formats.types import is_sparse

_MARK = "loom.checked"

# Where each has its buffer, which its indices follow.
_BUFFER_AT = {
    "memref.load": 0,
    "memref.store": 1,
    "memref.atomic_rmw": 1,
    "vector.load": 0,
    "vector.store": 1,
}
_ACCESSES = _BUFFER_AT | {
    "tensor.extract": 0,
    "tensor.insert": 1,
    "affine.load": 0,
    "affine.store": 1,
    "affine.vector_load": 0,
    "affine.vector_store": 1,
}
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


@dataclass(frozen=True)
class Hazards:
    """Which kinds a program has. Our passes' own divisions and steps need no guard."""

    accesses: bool
    divisions: bool
    steps: bool

    @staticmethod
    def marked_in(module: ir.Module) -> "Hazards":
        accesses = divisions = steps = False
        for op in ops_in(module.operation):
            name = op.name
            if name in _ACCESSES and _is_indexed(op.operands[_ACCESSES[name]]):
                _mark(op)
                accesses = True
            # An affine map may divide by a symbol.
            divisions |= name.startswith("affine.") or (name in _DIVISIONS and _may_trap(op))
            steps |= name == "scf.for" and not _is_positive(op.operands[2])
        return Hazards(accesses, divisions, steps)

    def mark_again(self, module: ir.Module) -> None:
        """The sparsifier builds the ops of a body anew, at the location of their linalg op."""
        for op in ops_in(module.operation, "tensor.extract") if self.accesses else ():
            _mark(op)

    def patterns(self, guards: Guards) -> list[Pattern]:
        chosen = {
            _guard_access: self.accesses,
            _guard_division: self.divisions,
            _guard_step: self.steps,
        }
        return [each.given(guards) for each, is_needed in chosen.items() if is_needed]


def _is_indexed(shaped: Value) -> bool:
    """An insertion into a sparse tensor becomes many accesses, so bounds.py guards it earlier."""
    return ir.ShapedType(shaped.type).rank > 0 and not is_sparse(shaped.type)


def _mark(op: ir.Operation) -> None:
    op.location = ir.Location.name(_MARK, op.location)


def _is_marked(location: ir.Location) -> bool:
    if location.is_a_callsite():  # It has been inlined since.
        return _is_marked(location.callee)
    return location.is_a_name() and location.name_str == _MARK


@pattern(*_BUFFER_AT)
def _guard_access(op: ir.OpView, guards: Guards) -> Rewrite:
    if not _is_marked(op.location):
        return None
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
            guards.require(ix.less(each, size), op, message, [each, size])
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
def _guard_division(op: ir.OpView, guards: Guards) -> Rewrite:
    if not _may_trap(op):
        return None
    name, (dividend, divisor) = op.operation.name, op.operands
    of = divisor.type
    is_zero = ix.equal(divisor, constant(of, 0))
    guards.require(negate(_any(is_zero)), op, "integer division by zero")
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
        guards.require(negate(_any(overflows)), op, message)
    return MODIFIED


@pattern("scf.for")
def _guard_step(op: ir.OpView, guards: Guards) -> Rewrite:
    start, stop, step = list(op.operands)[:3]
    if _is_positive(step):
        return None
    zero = constant(step.type, 0)
    if "unsignedCmp" in op.attributes:
        runs, advances = ix.less(start, stop), ix.unequal(step, zero)
    else:
        runs, advances = ix.signed_less(start, stop), ix.signed_less(zero, step)
    guards.require(any_of([advances, negate(runs)]), op, "'scf.for' needs a positive step")
    return MODIFIED


def _any(flags: Value) -> Value:
    if not isinstance(flags.type, ir.VectorType):
        return flags
    count, flag = math.prod(flags.type.shape), flags.type.element_type
    if flags.type.rank != 1:
        flags = emit("vector.shape_cast", flags, to=ir.VectorType.get([count], flag))
    return emit("vector.reduction", flags, to=flag, kind=ir.Attribute.parse("#vector.kind<or>"))
