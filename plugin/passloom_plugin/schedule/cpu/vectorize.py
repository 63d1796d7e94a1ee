"""Runs the iterations of a dense loop in lockstep, through any loops inside it."""

from collections.abc import Callable

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, emit
from passloom_plugin.core.control import branch, for_each
from passloom_plugin.core.indices import Index
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.patterns import Rewrite, apply_once, pattern
from passloom_plugin.core.traversal import clone_block, defining_op, ops_of
from passloom_plugin.dialects import facts
from passloom_plugin.dialects.facts import keep_as_scheduled
from passloom_plugin.schedule.cpu.lanes import Lanes
from passloom_plugin.schedule.cpu.reductions import widen_reduction
from passloom_plugin.schedule.cpu.tile import RegisterTile
from passloom_plugin.schedule.loops import For


class Vectorize(Pass, name="loom-vectorize"):
    """Turn dense loops into vectors and register tiles.

    A sparse loop inside a parallel one then runs once for a whole tile and carries the tile in
    registers. What is left over takes tiles of half the width, and of half that, down to one. An
    innermost reduction keeps a vector of partial results. Complex arithmetic becomes vectors if
    `convert-complex-to-standard` has run before.
    """

    def run(self, root: ir.Operation) -> None:
        apply_once(root, [compute_cursor])
        apply_once(root, [tile_loop])
        apply_once(root, [widen_reduction])


@pattern("scf.for")
def compute_cursor(op: ir.OpView) -> Rewrite:
    """A carried value that only counts the iterations need not keep them in order."""
    loop = For(op)
    if (
        facts.PARALLEL not in op.attributes
        or len(op.results) != 1
        or loop.is_innermost
        or loop.step != 1
    ):
        return None
    step = defining_op(ops_of(loop.body)[-1].operands[0], "arith.addi")
    if (
        step is None
        or step.operands[0] != loop.body.arguments[1]
        or ix.known(step.operands[1]) != 1
    ):
        return None
    if not isinstance(step.result.type, ir.IndexType):
        return None
    offset = ix.sub(loop.initial[0], loop.start)

    def body(at: Value) -> None:
        clone_block(loop.body, [at, ix.value(ix.add(at, offset))])

    for_each(loop.start, loop.stop, body, facts.facts_of(op))
    return ix.value(ix.add(loop.end(), offset))


@pattern("scf.for")
def tile_loop(op: ir.OpView) -> Rewrite:
    loop = For(op)
    lanes = Lanes.of(loop)
    if lanes is None:
        return None

    def tile(first: Index, width: int) -> Values:
        return RegisterTile(lanes, width).build(loop, ix.value(first))

    count = ix.sub(loop.end(), loop.start) if loop.trip_count is None else loop.trip_count
    width, hints = lanes.width, keep_as_scheduled()
    walks_entries = facts.CONSECUTIVE in op.attributes and not lanes.as_vectors
    if walks_entries:
        hints[facts.CONSECUTIVE] = ir.UnitAttr.get()
    whole = ix.round_down(count, width)
    done = ix.add(loop.start, whole)
    if ix.known(whole) != 0:
        for_each(loop.start, done, lambda at: tile(at, width), hints, step=width)
    runs_once = loop.trip_count is None and loop.is_innermost and not loop.is_nested
    # Over entries the rest is a loop so that it can prefetch. Done once, it is not worth tiles.
    if walks_entries or runs_once:
        for_each(done, loop.stop, lambda at: tile(at, 1), hints)
    else:
        _tile_rest(tile, done, count, width)
    return []


def _tile_rest(tile: Callable[[Index, int], Values], done: Index, count: Index, width: int) -> None:
    """One tile if its size is known, and else one for each bit of that size."""
    if isinstance(count, int):
        if count % width:
            tile(done, count % width)
        return
    for half in (width >> shift for shift in range(1, width.bit_length())):
        takes = emit("arith.andi", count, ix.value(half))
        branch(ix.less(0, takes), [], lambda: tile(done, half))  # noqa: B023 (called at once)
        done = ix.add(done, takes)
