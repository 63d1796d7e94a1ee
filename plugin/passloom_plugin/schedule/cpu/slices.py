"""Runs the rows of a slice in the lanes of a vector, whatever the formula."""

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, read_integer
from passloom_plugin.core.control import for_loop
from passloom_plugin.core.effects import is_speculatable
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.patterns import Rewrite, apply_once, pattern
from passloom_plugin.core.traversal import (
    blocks_of,
    clone,
    ops_in,
    ops_of,
)
from passloom_plugin.dialects import facts
from passloom_plugin.formats.levels.slices import FEW_COLUMNS
from passloom_plugin.schedule.cpu.lanes import Lanes
from passloom_plugin.schedule.cpu.masked_tile import ANY_ACCESS
from passloom_plugin.schedule.cpu.reductions import partial_vectors, totals_of
from passloom_plugin.schedule.cpu.tile import RegisterTile
from passloom_plugin.schedule.cpu.wide_tile import WideTile
from passloom_plugin.schedule.loops import LOADS, For, effect_in

_ON_VECTORS = (*ANY_ACCESS, "vector.broadcast", "arith.", "math.", "scf.")


class VectorizeSlices(Pass, name="loom-vectorize-slices"):
    """Turn a loop over rows that share their slots, as `loom.slice` says, into one over slices.

    Each lane is a row. Padding is computed with, and then left out by a `select`. A loop over a
    few dense columns, of a constant number, goes into the same vectors. The rows after the last
    whole slice keep the old loop.
    """

    def run(self, root: ir.Operation) -> None:
        apply_once(root, [vectorize_columns])
        apply_once(root, [vectorize_slices])


@pattern("scf.for")
def vectorize_columns(op: ir.OpView) -> Rewrite:
    loop = For(op)
    if not 1 < (loop.trip_count or 0) <= FEW_COLUMNS or not _slices_in(loop):
        return None
    if (lanes := Lanes.of(loop)) is None or not lanes.as_vectors:
        return None
    return RegisterTile(lanes, loop.trip_count or 0).build(loop, loop.start)


@pattern("scf.for")
def vectorize_slices(op: ir.OpView) -> Rewrite:
    loop, slices = For(op), _slices_in(For(op))
    heights = {read_integer(each, facts.SLICE) for each in slices}
    combiner = facts.shared_combiner_of(op) if loop.initial else None
    if len(heights) != 1 or (loop.initial and combiner in (None, "complex.mul")):
        return None
    # Many columns are best served by vectors along each row.
    others = (For(each) for each in ops_in(op, "scf.for")[1:] if each not in slices)
    (height,) = heights
    if any(each.trip_count != 1 for each in others) or not (lanes := _lanes_of(loop, height)):
        return None

    def one_slice(number: Value, carried: Values) -> Values:
        tile, first = WideTile(lanes, height), ix.value(ix.mul(number, height))
        if combiner is None:
            return tile.build(loop, first)
        partials = tile.build(loop, first, partial_vectors(combiner, carried, height))
        return totals_of(combiner, carried, partials)

    count = ix.div(loop.end(), height)
    carried = for_loop(0, count, loop.initial, one_slice, attributes=facts.facts_of(op))
    done = ix.value(ix.mul(count, height))
    rest = clone(op, {})
    for number, operand in [(0, done), *enumerate(carried, 3)]:
        rest.operands[number] = operand
    for nested in ops_in(rest, "scf.for"):
        facts.forget(nested)  # A few rows need no schedule.
    return list(rest.results)


def _slices_in(loop: For) -> list[ir.Operation]:
    return [each for each in ops_in(loop.op, "scf.for")[1:] if facts.SLICE in each.attributes]


def _lanes_of(loop: For, height: int) -> Lanes | None:
    """None unless the rows of a slice take one path, but for branches that may both run."""
    op = loop.op
    may_write = facts.PARALLEL in op.attributes
    if not (may_write or loop.initial) or ix.known(loop.start) != 0 or loop.step != 1:
        return None
    allowed = ANY_ACCESS if may_write else LOADS
    if effect_in(op, *allowed) or any(map(facts.is_guarded, ops_in(op, *allowed))):
        return None
    if any(facts.THREADED in each.attributes for each in ops_in(op, "scf.for")[1:]):
        return None
    lanes = Lanes.regardless(loop, height)

    def has_form(each: ir.Operation) -> bool:
        if lanes.is_steered(each):
            return each.name == "scf.if" and _may_run_anyway(each)
        if not any(map(_is_shaped, (*each.operands, *each.results))):
            return lanes.has_vector_form(each)
        return each.name.startswith(_ON_VECTORS) and each.name != "math.fpowi"

    shaped = (value.type for value in lanes.varying if _is_shaped(value))
    is_flat = all(isinstance(of, ir.VectorType) and of.rank == 1 for of in shaped)
    is_flat &= not any(map(_is_shaped, loop.initial))
    return lanes if is_flat and not lanes.hints and all(map(has_form, lanes.ops)) else None


def _is_shaped(value: Value) -> bool:
    return isinstance(value.type, ir.ShapedType)


def _may_run_anyway(op: ir.Operation) -> bool:
    """Whether a lane may run it although a branch would have skipped it."""
    parent = op.parent
    assert parent is not None
    if op.name in LOADS:
        return any(each and facts.SLICE in each.attributes for each in (parent, parent.parent))
    if op.name == "scf.if" or facts.SLICE in op.attributes:
        return all(_may_run_anyway(each) for block in blocks_of(op) for each in ops_of(block)[:-1])
    return not len(op.regions) and is_speculatable(op)
