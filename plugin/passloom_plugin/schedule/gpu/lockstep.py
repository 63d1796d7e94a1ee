"""Rewrites a nest for the lanes of a subgroup, which share its loops.

All lanes must reach each shuffle together. So around a shuffle, a loop runs as often as any lane
needs it and a branch takes both ways, and a lane with nothing to do is masked.

Loops count in 32 bits where they can, as a GPU takes two instructions and registers for 64.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, constant, create, emit, integer
from passloom_plugin.core.control import Condition, all_of, as_value, branch, for_loop, negate
from passloom_plugin.core.indices import Index
from passloom_plugin.core.traversal import (
    AnyOp,
    blocks_of,
    clone,
    is_defined_outside,
    ops_in,
    ops_of,
)
from passloom_plugin.dialects import combiners, facts
from passloom_plugin.dialects.facts import ANNOTATION, keep_as_scheduled
from passloom_plugin.schedule.gpu.nests import has_effect, steering
from passloom_plugin.schedule.gpu.positions import is_narrow
from passloom_plugin.schedule.gpu.teams import Team
from passloom_plugin.schedule.loops import For, is_harmless

MOST_STEPS = 2**30
"""Of a loop whose bounds are the same for a whole subgroup. Whoever launches it sees to that."""


@dataclass(frozen=True)
class Subgroup:
    lane: Value
    size: int

    def run(self, root: For, teams: Mapping[Value, Team]) -> None:
        """Replaces a loop. `teams` is by counter, and covers all bits of the lane's number."""
        with ir.InsertionPoint(root.op):
            _Lockstep(self, root, teams).loop(root, _Mask())
        root.op.erase()

    def combined(self, name: str, values: Values, team: Team) -> Values:
        """Each lane gets the total of its team."""

        def exchange(bit: Value, own: Values) -> Values:
            distance = ix.value(ix.shift_left(1, bit))
            return [emit(name, each, self._from_partner(each, distance)) for each in own]

        first, end = (
            _as(each, integer(32)) for each in (team.shift, ix.add(team.shift, team.bits))
        )
        hints = {} if isinstance(team.bits, int) else keep_as_scheduled()
        return for_loop(first, end, values, exchange, attributes=hints)

    def most(self, count: Value) -> Value:
        """The largest of any lane."""
        return self.combined("arith.maxui", [count], Team(0, self.size.bit_length() - 1))[0]

    def _from_partner(self, value: Value, distance: Value) -> Value:
        of = value.type
        if isinstance(of, ir.ComplexType):
            parts = (emit(f"complex.{part}", value) for part in ("re", "im"))
            return emit("complex.create", *(self._from_partner(x, distance) for x in parts), to=of)
        if isinstance(of, ir.IndexType):
            return ix.cast(self._from_partner(ix.cast(value, integer(64)), distance), of)
        operands = [value, distance, constant(integer(32), self.size)]
        mode = ir.Attribute.parse("#gpu<shuffle_mode xor>")
        return create("gpu.shuffle", operands, [of, integer(1)], mode=mode).results[0]


@dataclass(frozen=True)
class _Mask:
    runs: Condition = True
    writes: Condition = True
    entered: tuple[Team, ...] = ()
    """The teams of the loops around. The lanes of any other team all do the same here."""


class _Lockstep:
    def __init__(self, subgroup: Subgroup, root: For, teams: Mapping[Value, Team]) -> None:
        self._subgroup, self._root, self._teams = subgroup, root, teams
        lane, word = ix.cast(subgroup.lane, integer(32)), integer(32)
        self._ranks = {team: team.in_words(word).rank(lane) for team in teams.values()}
        self._copies: dict[Value, Value] = {}

    def loop(self, loop: For, mask: _Mask) -> Values:
        team, combiner = self._teams[loop.counter], facts.shared_combiner_of(loop.op)
        shuffles, is_even = self._shuffles_within(loop), self._is_uniform(loop.op)
        start, count = self._range(loop, is_even)
        lanes, rank = team.in_words(count.type), _as(self._ranks[team], count.type)
        wanted = count if mask.runs is True else ix.select(as_value(mask.runs), count, 0)
        own = steps = lanes.steps(ix.sub(wanted, rank))
        if shuffles:
            steps = lanes.steps(count) if is_even else self._subgroup.most(ix.value(own))

        def iteration(step: Value, carried: Values) -> Values:
            number = ix.add(ix.shift_left(step, lanes.bits), rank)
            inner = replace(mask, runs=True, entered=(*mask.entered, team))
            if shuffles and is_even and not carried:
                # A lane past the end repeats the last iteration, and so can help in a reduction.
                writes = all_of([mask.writes, ix.less(number, count)])
                inner = replace(inner, runs=mask.runs, writes=writes)
                number = ix.minimum(number, ix.sub(count, 1))
            elif shuffles:
                inner = replace(inner, runs=ix.less(step, own))
            offset = ix.mul(_as(number, start.type), loop.step or 1)
            counter = _as(ix.add(start, offset), loop.counter.type)
            self._copies.update(zip(loop.body.arguments, [counter, *carried], strict=True))
            return _select(inner.runs, self._block(loop.body, inner), carried)

        initial = list(map(self._copy, loop.initial))
        hints = (
            {}
            if loop.is_innermost and ANNOTATION not in loop.op.attributes
            else keep_as_scheduled()
        )
        hints |= {"unsignedCmp": ir.UnitAttr.get()}
        if combiner is None or ix.is_int(team.bits, 0):
            return for_loop(0, steps, initial, iteration, attributes=hints)
        others = [combiners.partial_start(combiner, each) for each in initial]
        initial = _select(ix.equal(rank, 0), initial, others)
        partials = for_loop(0, steps, initial, iteration, attributes=hints)
        return self._subgroup.combined(combiner, partials, team)

    def _range(self, loop: For, is_even: bool) -> tuple[Value, Value]:
        """Its start and its number of iterations, each in 32 bits if it must fit."""
        start, stop, step = self._copy(loop.start), self._copy(loop.stop), loop.step or 1
        if step == 1 and is_narrow(loop.start) and is_narrow(loop.stop):
            start, stop = (ix.cast(each, integer(32)) for each in (start, stop))
            return start, ix.value(ix.sub(ix.maximum(start, stop), start))
        count = ix.value(ix.ceil_div(ix.sub(ix.signed_maximum(start, stop), start), step))
        return start, ix.cast(count, integer(32)) if is_even else count

    def _block(self, block: ir.Block, mask: _Mask) -> Values:
        *ops, terminator = ops_of(block)
        for op in ops:
            if not self._shared_in(op):
                if has_effect(op):
                    mask = self._for_writing(mask)
                results = self._masked(op, mask.runs)
            else:
                results = (
                    self._branch(op, mask) if op.name == "scf.if" else self.loop(For(op), mask)
                )
            self._copies.update(zip(op.results, results, strict=True))
        return list(map(self._copy, terminator.operands))

    def _branch(self, op: ir.Operation, mask: _Mask) -> Values:
        condition, blocks = self._copy(op.operands[0]), list(blocks_of(op))

        def way(number: int, taken: Condition = True) -> Values:
            inner = replace(mask, runs=all_of([mask.runs, taken]))
            return self._block(blocks[number], inner) if number < len(blocks) else []

        if self._is_uniform(op):
            return branch(condition, op.results.types, lambda: way(0), lambda: way(1))
        return _select(condition, way(0, condition), way(1, negate(condition)))

    def _masked(self, op: ir.Operation, runs: Condition) -> Values:
        def zeros() -> Values:
            return [constant(each, 0) for each in op.results.types]

        return branch(
            runs is True or is_harmless(op) or runs,
            op.results.types,
            lambda: list(clone(op, self._copies).results),
            zeros,
        )

    def _for_writing(self, mask: _Mask) -> _Mask:
        """Of lanes that do the same, the first goes on alone."""
        idle = (rank for team, rank in self._ranks.items() if team not in mask.entered)
        is_first = [ix.equal(rank, 0) for rank in idle if not isinstance(rank, int)]
        return _Mask(all_of([mask.runs, mask.writes, *is_first]), True, tuple(self._ranks))

    def _shared_in(self, op: AnyOp) -> list[For]:
        return [each for each in map(For, ops_in(op, "scf.for")) if each.counter in self._teams]

    def _shuffles_within(self, loop: For) -> bool:
        teams = (self._teams[each.counter] for each in self._shared_in(loop.op)[1:] if each.initial)
        return any(not ix.is_int(team.bits, 0) for team in teams)

    def _is_uniform(self, op: AnyOp) -> bool:
        return all(is_defined_outside(each, self._root.op) for each in steering(op)[:2])

    def _copy(self, value: Value) -> Value:
        return self._copies.get(value, value)


def _as(number: Index, of: ir.Type) -> Value:
    return constant(of, number) if isinstance(number, int) else ix.cast(number, of)


def _select(condition: Condition, chosen: Values, others: Values) -> Values:
    if isinstance(condition, bool):
        return chosen if condition else others
    return [emit("arith.select", condition, *pair) for pair in zip(chosen, others, strict=True)]
