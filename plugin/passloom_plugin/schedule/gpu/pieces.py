"""Cuts a long reduction into pieces. One launch computes their totals, and the next folds them.

Nothing is atomic, so this serves any op and type, and gives the same result on every run.
"""

from dataclasses import dataclass

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, allocate, create, emit
from passloom_plugin.core.control import branch, for_loop
from passloom_plugin.core.indices import Index
from passloom_plugin.core.traversal import ops_in
from passloom_plugin.dialects import combiners, facts
from passloom_plugin.schedule.gpu.grid import Grid
from passloom_plugin.schedule.gpu.lockstep import MOST_STEPS
from passloom_plugin.schedule.gpu.nests import Nest, trips_of
from passloom_plugin.schedule.loops import LOADS, For, effect_in

_SUBGROUPS = 4096  # Enough to keep a large GPU's memory busy.
_FEWEST_STEPS = 32


@dataclass(frozen=True)
class Totals:
    """Those of the pieces of a nest's first reduction."""

    buffer: Value
    """By the reduction's result, the iteration of the loop around it, and the piece."""
    combiner: str

    @staticmethod
    def can_serve(nest: Nest) -> bool:
        if not nest.reductions or nest.reductions[0].step != 1:
            return False
        has_one_type = len(set(nest.reductions[0].op.results.types)) == 1
        return has_one_type and effect_in(nest.root.op, *LOADS, "memref.store") is None

    @staticmethod
    def of(reduction: For, outputs: Index, pieces: Index) -> "Totals":
        shape = [len(reduction.initial), outputs, pieces]
        combiner = facts.shared_combiner_of(reduction.op)
        assert combiner is not None
        return Totals(allocate(shape, reduction.initial[0].type), combiner)

    def compute(self, nest: Nest, output: Index, piece: Index, start: Index, stop: Index) -> None:
        """Changes a nest so that it only stores the total of one piece."""
        for store in ops_in(nest.root.op, "memref.store"):
            store.erase()
        loop = nest.reductions[0]
        with ir.InsertionPoint(loop.op):
            loop.op.operands[0], loop.op.operands[1] = ix.values([start, stop])
            for number, initial in enumerate(loop.initial):
                loop.op.operands[3 + number] = combiners.identity(self.combiner, initial.type)
        with ir.InsertionPoint.after(loop.op):
            for number, total in enumerate(loop.op.results):
                create("memref.store", [total, self.buffer, *ix.values([number, output, piece])])

    def fold(self, initial: Values, output: Index, first: Index, end: Index) -> Values:
        def add(piece: Value, sums: Values) -> Values:
            places = (ix.values([number, output, piece]) for number in range(len(sums)))
            totals = (emit("memref.load", self.buffer, *place) for place in places)
            return [emit(self.combiner, *pair) for pair in zip(sums, totals, strict=True)]

        known = {facts.REDUCE: ir.StringAttr.get(self.combiner)}
        return for_loop(first, end, initial, add, attributes=known)

    def free(self) -> None:
        create("memref.dealloc", [self.buffer])


def has_dense_reduction(nest: Nest) -> bool:
    if len(nest.parallel) > 1 or not Totals.can_serve(nest):
        return False
    reduction = nest.reductions[0]
    is_short = reduction.trip_count is not None and reduction.trip_count <= _FEWEST_STEPS
    return nest.is_dense(reduction) and not is_short


def spread_in_pieces(nest: Nest, grid: Grid) -> None:
    """For a dense reduction, in a loop from 0 that may be too short to fill the GPU."""
    reduction, (outer, inner, *_) = nest.reductions[0], grid.teams(nest)
    outputs, terms = trips_of(nest.root), trips_of(reduction)
    even_share = ix.ceil_div(ix.mul(terms, outer.steps(outputs)), _SUBGROUPS)
    length = ix.maximum(even_share, ix.shift_left(_FEWEST_STEPS, inner.bits))
    length = ix.minimum(length, MOST_STEPS)
    pieces = ix.ceil_div(terms, length)

    def in_pieces() -> Values:
        totals = Totals.of(reduction, outputs, pieces)

        def one_piece(copy: Nest, piece: Index) -> None:
            with ir.InsertionPoint(copy.root.op):
                start = ix.add(reduction.start, ix.mul(piece, length))
                stop = ix.add(start, ix.minimum(length, ix.sub(reduction.stop, start)))
            totals.compute(copy, copy.root.counter, piece, start, stop)

        grid.spread(nest, pieces, one_piece)
        bounds, rest = ix.values([0, pieces]), nest.copy()
        whole = rest.reductions[0]
        with ir.InsertionPoint(whole.op):
            sums = totals.fold(whole.initial, rest.root.counter, *bounds)
        for old, new in zip(whole.op.results, sums, strict=True):
            old.replace_all_uses_with(new)
        whole.op.erase()
        grid.spread(Nest.of(rest.root.op))
        rest.root.op.erase()
        totals.free()
        return []

    def at_once() -> Values:
        grid.spread(nest)
        return []

    branch(ix.is_int(outputs, 1) or ix.less(1, pieces), [], in_pieces, at_once)
