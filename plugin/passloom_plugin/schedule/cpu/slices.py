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
    is_defined_outside,
    ops_in,
    ops_of,
)
from passloom_plugin.dialects import facts
from passloom_plugin.schedule.cpu.lanes import ACCESSES, Lanes
from passloom_plugin.schedule.cpu.masked_tile import MaskedTile
from passloom_plugin.schedule.cpu.reductions import partial_vectors, totals_of
from passloom_plugin.schedule.loops import For, effect_in


class VectorizeSlices(Pass, name="loom-vectorize-slices"):
    """Turn a loop over rows that share their slots, as `loom.slice` says, into one over slices.

    Each lane is a row. Padding is computed with, and then left out by a `select`. The rows after
    the last whole slice keep the old loop, as do all rows if there are many dense columns.
    """

    def run(self, root: ir.Operation) -> None:
        apply_once(root, [vectorize_slices])


@pattern("scf.for")
def vectorize_slices(op: ir.OpView) -> Rewrite:
    loop, inner = For(op), list(map(For, ops_in(op, "scf.for")[1:]))
    heights = {read_integer(each.op, facts.SLICE) for each in filter(_is_slice, inner)}
    combiner = facts.shared_combiner_of(op) if loop.initial else None
    if len(heights) != 1 or (loop.initial and combiner in (None, "complex.mul")):
        return None
    (height,), columns = heights, [each for each in inner if not _is_slice(each)]
    bounds = [bound for each in columns for bound in (each.start, each.stop)]
    lanes = _lanes_of(loop, height)
    if lanes is None or not all(is_defined_outside(bound, op) for bound in bounds):
        return None

    def one_slice(number: Value, carried: Values) -> Values:
        tile, first = MaskedTile(lanes, height), ix.value(ix.mul(number, height))
        if combiner is None:
            return tile.build(loop, first)
        partials = tile.build(loop, first, partial_vectors(combiner, carried, height))
        return totals_of(combiner, carried, partials)

    count = ix.value(ix.div(loop.end(), height))
    for each in columns:
        count = ix.select(ix.at_most(ix.sub(each.end(), each.start), facts.FEW_COLUMNS), count, 0)
    carried = for_loop(0, count, loop.initial, one_slice, attributes=facts.facts_of(op))
    done = ix.value(ix.mul(count, height))
    rest = clone(op, {})
    for number, operand in [(0, done), *enumerate(carried, 3)]:
        rest.operands[number] = operand
    for nested in () if columns else ops_in(rest, "scf.for"):
        facts.forget(nested)  # A few rows need no schedule.
    return list(rest.results)


def _is_slice(loop: For) -> bool:
    return facts.SLICE in loop.op.attributes


def _lanes_of(loop: For, height: int) -> Lanes | None:
    """None unless the rows of a slice take one path, but for branches that may both run."""
    op = loop.op
    may_write = facts.PARALLEL in op.attributes
    if not (may_write or loop.initial) or ix.known(loop.start) != 0 or loop.step != 1:
        return None
    accesses = ops_in(op, *ACCESSES)
    if effect_in(op, *ACCESSES[: 1 + may_write]) or any(map(facts.is_guarded, accesses)):
        return None
    if any(facts.THREADED in each.attributes for each in ops_in(op, "scf.for")[1:]):
        return None
    lanes = Lanes.regardless(loop, height)

    def has_form(each: ir.Operation) -> bool:
        if lanes.is_steered(each):
            return each.name == "scf.if" and _may_run_anyway(each)
        return each.name in ACCESSES or lanes.has_vector_form(each)

    is_scalar = not any(isinstance(value.type, ir.ShapedType) for value in lanes.varying)
    return lanes if is_scalar and not lanes.hints and all(map(has_form, lanes.ops)) else None


def _may_run_anyway(op: ir.Operation) -> bool:
    """Whether a lane may run it although a branch would have skipped it."""
    parent = op.parent
    assert parent is not None
    if op.name == "memref.load":
        return any(each and facts.SLICE in each.attributes for each in (parent, parent.parent))
    if op.name == "scf.if" or facts.SLICE in op.attributes:
        return all(_may_run_anyway(each) for block in blocks_of(op) for each in ops_of(block)[:-1])
    return not len(op.regions) and is_speculatable(op)
