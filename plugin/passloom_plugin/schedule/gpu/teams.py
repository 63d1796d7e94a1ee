"""Divides the lanes of a subgroup among the loops of a nest.

Each loop gets some bits of the lane's number. A loop with three bits runs eight iterations at a
time. How many it gets is computed at run time, from how long it is.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value
from passloom_plugin.core.indices import Index
from passloom_plugin.core.traversal import ancestors, contains, ops_in
from passloom_plugin.schedule.gpu.nests import Nest, steering, trips_of, varying_with
from passloom_plugin.schedule.gpu.positions import mean_length
from passloom_plugin.schedule.loops import For


@dataclass(frozen=True, eq=False)
class Team:
    """The lanes that share the iterations of a loop: those that differ only in these bits."""

    shift: Index
    bits: Index

    def in_words(self, of: ir.Type) -> "Team":
        return Team(*(n if isinstance(n, int) else ix.cast(n, of) for n in (self.shift, self.bits)))

    @property
    def size(self) -> Index:
        return ix.shift_left(1, self.bits)

    def rank(self, lane: Value) -> Index:
        return ix.low_bits(ix.shift_right(lane, self.shift), self.bits)

    def steps(self, iterations: Index) -> Index:
        """That the team takes for so many iterations."""
        return ix.shift_right(ix.add(iterations, ix.sub(self.size, 1)), self.bits)


def teams_for(
    nest: Nest, lanes: int, grain: int, lengths: Mapping[Value, Index] | None = None
) -> list[Team]:
    """One for each shareable loop. `lengths` has, by counter, what is known beyond the bounds.

    Neighbouring lanes go to the loop that reads neighbouring elements. A dense parallel loop takes
    a lane for each iteration, any other a lane for `grain` of them, and the last what is left.
    """
    loops, lengths = nest.shareable, lengths or {}
    columns = [nest.parallel[-1]] if _reads_along(nest, nest.parallel[-1]) else []
    guests = [each for each in nest.reductions if columns and _is_common(each, columns[0])]
    *order, last = columns + [each for each in loops[::-1] if each not in columns + guests]
    teams: dict[Value, Team] = {}
    taken: Index = 0
    most = lanes.bit_length() - 1
    for loop in order:
        is_dense = nest.is_dense(loop)
        length = lengths.get(loop.counter)
        if length is None:
            length = trips_of(loop) if is_dense else mean_length(loop, nest.root)
        wanted = _bits_for(length, 1 if is_dense and loop in nest.parallel else grain, most)
        bits = 0 if ix.is_int(wanted, 0) else ix.minimum(wanted, ix.sub(most, taken))
        teams[loop.counter], taken = Team(taken, bits), ix.add(taken, bits)
    teams[last.counter] = Team(taken, ix.sub(most, taken))
    return [teams[(columns[0] if each in guests else each).counter] for each in loops]


def _bits_for(length: Index, grain: int, most: int) -> Index:
    bits: Index = 0
    for bit in range(most):
        if isinstance(length, int):
            bits = ix.add(bits, int(grain << bit < length))
        else:
            bits = ix.add(bits, ix.cast(ix.less(grain << bit, length), ir.IndexType.get()))
    return bits


def _reads_along(nest: Nest, loop: For) -> bool:
    """Whether a dense loop picks the column of a matrix in which a reduction picks the row."""
    if not (nest.reductions and nest.is_dense(loop)):
        return False
    reduction = nest.reductions[0]
    only_here = varying_with(loop) - varying_with(reduction)
    loads = ops_in(reduction.op, "memref.load")
    return any(len(each.operands) > 2 and each.operands[-1] in only_here for each in loads)


def _is_common(reduction: For, columns: For) -> bool:
    """Whether all columns compute the same reduction, so that their lanes can share its terms."""
    around = (op for op in ancestors(reduction.op) if contains(columns.op, op))
    controls = (value for op in around for value in steering(op))
    return varying_with(columns).isdisjoint([*reduction.op.results, *controls])
