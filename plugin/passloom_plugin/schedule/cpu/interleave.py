"""Gives long scalar reductions several accumulators, so that they do not wait on one another."""

from functools import partial
from typing import Literal

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, elements_of, vector_from
from passloom_plugin.core.control import branch, for_loop
from passloom_plugin.core.options import option
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.patterns import Rewrite, apply_once, pattern
from passloom_plugin.core.traversal import clone_block, ops_in
from passloom_plugin.dialects import combiners, facts
from passloom_plugin.dialects.facts import keep_as_scheduled
from passloom_plugin.schedule.cpu.lanes import Lanes
from passloom_plugin.schedule.cpu.masked_tile import MaskedTile
from passloom_plugin.schedule.loops import For, effect_in


class Interleave(Pass, name="loom-interleave"):
    """Unroll innermost reductions over stored entries onto several accumulators.

    The few entries that are left, which are all of a short row, take branches instead of a loop.
    """

    accumulators: Literal[2, 4, 8] = option(4, "Partial results kept at once")

    def run(self, root: ir.Operation) -> None:
        apply_once(root, [interleave_loop.given(self)])


@pattern("scf.for")
def interleave_loop(op: ir.OpView, options: Interleave) -> Rewrite:
    loop, combiner, ways = For(op), facts.combiner_of(op), options.accumulators
    if combiner is None or facts.CONSECUTIVE not in op.attributes or loop.step != 1:
        return None
    (initial,) = loop.initial
    if isinstance(initial.type, ir.VectorType) or not loop.is_innermost:
        return None
    attributes = {facts.CONSECUTIVE: ir.UnitAttr.get()} | keep_as_scheduled()

    def steps(first: Value, partials: Values) -> Values:
        return [
            clone_block(loop.body, [ix.value(ix.add(first, lane)), total])[0]
            for lane, total in enumerate(partials)
        ]

    def steps_in_a_vector(first: Value, packed: Values) -> Values:
        # Left to find the vectors by itself, LLVM takes gather instructions, which are slower.
        if lanes := _lanes_of(loop):
            return MaskedTile(lanes, ways).build(loop, first, packed)
        return [vector_from(steps(first, elements_of(packed[0])))]

    def unrolled() -> Values:
        partials = [initial] + [combiners.partial_start(combiner, initial)] * (ways - 1)
        unrolled_loop = partial(for_loop, loop.start, limit, step=ways, attributes=attributes)
        if isinstance(initial.type, ir.FloatType):
            # Carried as a vector, they lead LLVM to load the values and multiply as vectors too.
            partials = elements_of(unrolled_loop([vector_from(partials)], steps_in_a_vector)[0])
        else:
            partials = unrolled_loop(partials, steps)
        done = ix.add(loop.start, ix.round_down(ix.sub(loop.stop, loop.start), ways))
        return [ix.value(done), combiners.combine(combiner, partials)]

    def leftovers(at: Value, total: Values, most: int) -> Values:
        def one_more() -> Values:
            so_far = steps(at, total)
            return leftovers(ix.value(ix.add(at, 1)), so_far, most - 1) if most > 1 else so_far

        return branch(ix.signed_less(at, loop.stop), [initial.type], one_more, lambda: total)

    # This is the loop's own first test, so LLVM makes it only once.
    limit = ix.value(ix.sub(loop.stop, ways - 1))
    is_long = ix.signed_less(loop.start, limit)
    skipped = [loop.start, initial]
    rest, total = branch(is_long, [value.type for value in skipped], unrolled, lambda: skipped)
    return leftovers(rest, [total], ways - 1)


def _lanes_of(loop: For) -> Lanes | None:
    """None unless the body only loads, computes and prefetches, with no guard."""
    loads = ops_in(loop.op, "memref.load")
    if effect_in(loop.op, "memref.load") or any(map(facts.is_guarded, loads)):
        return None
    lanes = Lanes.regardless(loop)
    others = (op for op in lanes.ops if op not in loads)
    is_plain = all(lanes.has_vector_form(op) and not len(op.regions) for op in others)
    return lanes if is_plain and lanes.hints.issuperset(ops_in(loop.op, "scf.if")) else None
