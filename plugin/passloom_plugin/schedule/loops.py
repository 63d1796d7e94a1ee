"""What the schedule's passes ask of an `scf.for`."""

from collections.abc import Callable
from dataclasses import dataclass

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, emit
from passloom_plugin.core.diagnostics import position_of
from passloom_plugin.core.effects import is_itself_pure, is_speculatable
from passloom_plugin.core.indices import Index
from passloom_plugin.core.traversal import (
    AnyOp,
    ancestors,
    body_of,
    clone,
    defining_op,
    is_defined_outside,
    ops_in,
    symbol_name,
)
from passloom_plugin.dialects.facts import THREADED
from passloom_plugin.dialects.runtime import FAIL, STACK_HAS_ROOM

LOOPS = ("scf.for", "scf.while")
LOADS = ("memref.load", "vector.load", "vector.gather")
STORES = ("memref.store", "vector.store")
PREFETCH = "memref.prefetch"
LINE_BYTES = 64
NO_CONSTANT_STEP = "its step is not a constant of type 'index'"
_FOLLOWED = (*LOOPS, "scf.if", "scf.index_switch", PREFETCH)


@dataclass(frozen=True)
class For:
    op: AnyOp

    @property
    def start(self) -> Value:
        return self.op.operands[0]

    @property
    def stop(self) -> Value:
        return self.op.operands[1]

    @property
    def step(self) -> int | None:
        """None unless the loop counts in `index` by a constant."""
        step = self.op.operands[2]
        return ix.known(step) if isinstance(step.type, ir.IndexType) else None

    @property
    def initial(self) -> Values:
        return list(self.op.operands)[3:]

    @property
    def body(self) -> ir.Block:
        return body_of(self.op)

    @property
    def counter(self) -> Value:
        return self.body.arguments[0]

    @property
    def trip_count(self) -> int | None:
        """The number of iterations of a loop that steps by one, if it is a constant."""
        start, stop = ix.known(self.start), ix.known(self.stop)
        return None if start is None or stop is None else max(stop - start, 0)

    @property
    def is_innermost(self) -> bool:
        return len(ops_in(self.op, *LOOPS)) == 1

    @property
    def is_nested(self) -> bool:
        return any(each.name in LOOPS for each in ancestors(self.op))

    @property
    def has_threaded_loop(self) -> bool:
        return any(THREADED in each.attributes for each in ops_in(self.op, "scf.for"))

    def values_at(self, values: Values, iteration: Index) -> Values:
        """What indices are in another iteration, which may be past the end."""
        mapping = {self.counter: ix.value(iteration)}
        for value in values:
            replay(recipe(value, self.op, [self.counter]) or [], mapping, load_clamped)
        return [mapping.get(value, value) for value in values]

    def end(self) -> Value:
        """`stop`, but never before `start`, so that their difference is a count."""
        return ix.signed_maximum(self.start, self.stop)


def effect_in(root: AnyOp, *allowed: str) -> ir.Operation | None:
    """The first op with none of the `allowed` names that may have an effect.

    So may, for all that a schedule knows, an op with regions that it cannot follow.
    """
    others = (op for op in ops_in(root) if op.name not in _FOLLOWED + allowed)
    return next((op for op in others if len(op.regions) or not is_itself_pure(op)), None)


def is_harmless(op: ir.Operation) -> bool:
    """Whether it is short, and may run where it did not. A wrong view faults only when used."""
    is_view = op.name.startswith("memref.") and len(op.results) > 0 and is_itself_pure(op)
    return not len(op.regions) and (is_view or is_speculatable(op))


def describe(op: ir.Operation) -> str:
    """For a remark on the loop around it."""
    name = f"'{op.name}'"
    if op.name == "func.call":
        callee = symbol_name(op, "callee")
        is_guard = callee in (FAIL, STACK_HAS_ROOM)
        name = "an assertion or a run-time check" if is_guard else f"{name} of @{callee}"
    position = position_of(op.location)
    return f"{name} on line {position.line}" if position else name


def address_of(access: ir.Operation) -> Values:
    """The buffer and the indices of a load or a store."""
    return list(access.operands)[1 if access.name in STORES else 0 :]


def recipe(value: Value, scope: AnyOp, inputs: Values) -> list[ir.Operation] | None:
    """The ops of `scope` that compute `value` from `inputs`, in order.

    None if that takes more than index arithmetic and loads from one-dimensional buffers.
    """
    ops: dict[Value, ir.Operation] = {}

    def add(value: Value) -> bool:
        if value in ops or value in inputs or is_defined_outside(value, scope):
            return True
        op = defining_op(value, *_ADDRESS_ARITHMETIC, *_DIVISIONS, "memref.load")
        if op is None or (op.name == "memref.load" and len(op.operands) != 2):
            return False
        if op.name in _DIVISIONS and not ix.known(op.operands[1]):
            return False
        if not all(map(add, op.operands)):
            return False
        ops[value] = op
        return True

    return list(ops.values()) if add(value) else None


_DIVISIONS = ("arith.divui", "arith.remui")
# None of these can trap, whatever their operands.
_ADDRESS_ARITHMETIC = tuple(
    f"arith.{name}"
    for name in ("addi", "subi", "muli", "constant", "extui", "index_cast", "index_castui", "minui")
)


def replay(
    ops: list[ir.Operation], mapping: dict[Value, Value], load: Callable[[Value, Value], Value]
) -> None:
    """Repeats a recipe for other inputs. `load` reads a buffer at an index that may be past it."""
    for op in ops:
        if op.name == "memref.load":
            mapping[op.result] = load(*(mapping.get(each, each) for each in op.operands))
        else:
            clone(op, mapping)


def load_clamped(buffer: Value, index: Value) -> Value:
    """The element at `index`, or the last one. The buffer must not be empty."""
    last = ix.sub(emit("memref.dim", buffer, ix.value(0)), 1)
    return emit("memref.load", buffer, ix.value(ix.minimum(index, last)))
