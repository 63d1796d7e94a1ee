"""Reads from a loop over stored entries where each parent's entries begin."""

import functools
from dataclasses import dataclass

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values
from passloom_plugin.core.indices import Index
from passloom_plugin.core.traversal import defining_op, is_defined_outside, users
from passloom_plugin.dialects.facts import CONSECUTIVE
from passloom_plugin.schedule.loops import For


@dataclass(frozen=True)
class Positions:
    """Where a loop starts for each iteration of its parent. That never falls."""

    buffers: Values
    """Each is indexed by what the one before it holds."""

    @staticmethod
    def of(loop: For, parent: For, root: For) -> "Positions | None":
        """None unless `loop` goes on in each iteration of `parent` where it has stopped."""
        (buffers, row), (same, following) = _loads(loop.start), _loads(loop.stop)
        step = defining_op(following, "arith.addi")
        is_next = step and step.operands[0] == row and ix.known(step.operands[1]) == 1
        is_at_hand = buffers == same and all(is_defined_outside(each, root.op) for each in buffers)
        is_walk = CONSECUTIVE in loop.op.attributes and loop.step == parent.step == 1
        fits = is_walk and is_next and is_at_hand and row == parent.counter
        return Positions(buffers) if fits else None

    def at(self, parent: Index) -> Index:
        return functools.reduce(lambda at, buffer: ix.load(buffer, [at]), self.buffers, parent)


def entry_count(loop: For, root: For) -> Index:
    """About how often a loop runs in all: the length of a buffer that it walks."""
    for op in users(loop.counter):
        is_walked = op.name == "memref.load" and len(op.operands) == 2
        if is_walked and is_defined_outside(op.operands[0], root.op):
            return ix.size_of(op.operands[0], 0)
    return 1


def mean_length(loop: For, root: For) -> Index:
    """An estimate that reads no element, for any loop with bounds of its own."""
    buffers, _ = _loads(loop.start)
    if (
        CONSECUTIVE not in loop.op.attributes
        or not buffers
        or not is_defined_outside(buffers[0], root.op)
    ):
        return 1
    return ix.div(entry_count(loop, root), ix.maximum(ix.size_of(buffers[0], 0), 1))


def is_narrow(index: Value) -> bool:
    """Whether it is known to fit 32 bits, as a position from a buffer of that width is."""
    op = defining_op(index, "arith.index_castui", "arith.maxui", "arith.minui", "arith.select")
    if op is None:
        return (number := ix.known(index)) is not None and 0 <= number < 2**31
    if op.name == "arith.index_castui":
        return ir.IntegerType(op.operands[0].type).width <= 32
    return all(map(is_narrow, list(op.operands)[-2:]))


def _loads(position: Value) -> tuple[Values, Value]:
    """The vectors through which `position` is looked up, and the first index."""
    cast = defining_op(position, "arith.index_castui")
    load = defining_op(cast.operands[0] if cast else position, "memref.load")
    if load is None or len(load.operands) != 2:
        return [], position
    buffers, index = _loads(load.operands[1])
    return [*buffers, load.operands[0]], index
