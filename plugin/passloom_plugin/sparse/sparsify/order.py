"""Chooses the order of the loops from the formats, by a model of their cost. No IR is involved.

The model takes every dimension to be long and every row to be short. So it converts an operand
rather than let the number of iterations grow faster than the number of entries.
"""

import heapq
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from passloom_plugin.formats.encoding import Axis, Level
from passloom_plugin.sparse.sparsify.equations import Equation
from passloom_plugin.sparse.sparsify.lattice import Lattice, Present

_LONG, _SHORT = 1e5, 16.0
_CONVERSION_COST = 8  # For each entry, in iterations.


@dataclass(frozen=True)
class Stored:
    """A sparse operand: the variable and the format of each level."""

    variables: Sequence[Axis]
    levels: Sequence[Level]

    @property
    def entries(self) -> float:
        return math.prod(self.children(at) for at in range(len(self.levels)))

    def children(self, at: int) -> float:
        if self.levels[at].is_full or self.variables[at].within_block:
            return _size(self.variables[at])
        return _children(at, len(self.levels))


@dataclass(frozen=True)
class Problem:
    loops: Sequence[int]
    operands: Mapping[int, Stored]
    output: Sequence[int | None]
    """The loops that index the result; the others are reductions."""
    result: Sequence[Axis]
    """The variables of a sparse result's levels; none for a dense one."""
    lattice: Lattice
    sampler: int | None = None
    allows_workspace: bool = True
    keeps_reduction_order: bool = False
    visits_absence_once: bool = False
    """Whether the innermost reductions may skip the entries that all operands lack."""
    allows_scatter: bool = True
    """If not, no reduction may enclose a loop over the result, but for one within a block."""
    requested: Sequence[int] = ()
    """The order that all the loops must have. Only those within blocks are then left to place."""
    equations: Sequence[Equation] = ()
    enters_blocks_last: bool = False


@dataclass(frozen=True, order=True)
class _Prefix:
    cost: float
    iterations: float = field(compare=False)
    order: tuple[Axis, ...] = field(compare=False)
    converted: Present = field(compare=False)


def with_dense_loops(problem: Problem, walked: list[Axis]) -> list[Axis]:
    """All the loop variables, outermost first, given the order of those in `variables_of`."""
    output = problem.output
    if problem.requested:
        return walked
    taken = {variable.dimension for variable in walked}
    dense = [Axis(loop) for loop in problem.loops if loop not in taken]
    # The loop along the result's rows goes just outside the innermost reductions. There it can
    # become a register tile, which is stored once. The others keep their place in the result.
    tile = [variable for variable in dense if [variable.dimension] == list(output[-1:])]
    others = [Axis(loop) for loop in output[:-1] if loop is not None and Axis(loop) in dense]
    first = next((at for at, loop in enumerate(output) if loop in taken), len(output))
    outer = [each for each in others if each.dimension in output[:first]]
    inner = [each for each in others if each not in outer]
    reductions = [variable for variable in dense if variable.dimension not in output]
    split = len(walked)
    while split and walked[split - 1].dimension not in output:
        split -= 1
    return [*outer, *walked[:split], *inner, *tile, *walked[split:], *reductions]


def streaming_order(
    inputs: Sequence[Sequence[int | None]], output: Sequence[int | None]
) -> list[Axis] | None:
    """For a dense sum over rows: each row is read once, in order, and added to the whole result.

    A register tile would instead stride through all the rows, once for each tile.
    """
    summed = [each for each in inputs if any(loop not in output for loop in each)]
    rows = {each[0] for each in summed}
    is_row_sum = len(rows) == 1 and all(set(each[1:]) <= set(output) for each in summed)
    if not is_row_sum or not any(each[1:] for each in summed) or None in rows:
        return None
    return [Axis(loop) for loop in (*rows, *output) if loop is not None]


def cheapest_order(problem: Problem) -> list[Axis]:
    """Dijkstra's search over the sets of variables that the outer loops have taken."""
    variables = variables_of(problem)
    queue, seen = [_Prefix(0, 1, (), frozenset())], set()
    while queue:
        prefix = heapq.heappop(queue)
        if len(prefix.order) == len(variables):
            return list(prefix.order)
        if (state := (frozenset(prefix.order), prefix.converted)) not in seen:
            seen.add(state)
            remaining = [each for each in variables if each not in prefix.order]
            for place, variable in enumerate(candidates(problem, remaining)):
                if is_due(problem, prefix.order, variable):
                    heapq.heappush(queue, _extended(problem, prefix, variable, place))
    return []


def is_due(problem: Problem, order: Sequence[Axis], variable: Axis) -> bool:
    """Whether the request lets `variable` follow those in `order`."""
    begun = {each.dimension for each in order}
    return variable.dimension not in [loop for loop in problem.requested if loop not in begun][1:]


def variables_of(problem: Problem) -> list[Axis]:
    """Those that the formats constrain, in the order that settles a tie.

    A loop stays split into blocks if the result splits it, or if all operands do so alike.
    """
    blocks: dict[int, set[int]] = {}
    for stored in problem.operands.values():
        for variable in stored.variables:
            blocks.setdefault(variable.dimension, set()).add(variable.block)
    blocks |= {variable.dimension: {variable.block} for variable in problem.result}
    blocks = {loop: {1} for each in problem.equations for loop in each.factors} | blocks
    reductions = [loop for loop in problem.loops if loop not in problem.output]
    if problem.keeps_reduction_order and blocks.keys() & reductions:
        blocks = {loop: {1} for loop in reductions} | blocks
    blocks = {loop: {1} for loop in problem.requested} | blocks
    variables = []
    for loop in (each for each in (*problem.output, *reductions) if each in blocks):
        assert loop is not None
        block = min(blocks[loop]) if len(blocks[loop]) == 1 else 1
        variables += [Axis(loop, block), *([Axis(loop, block, True)] if block > 1 else [])]
    return variables


def candidates(problem: Problem, remaining: list[Axis]) -> Iterator[Axis]:
    """A sparse result is built in the order of its levels; only the last may have a workspace."""
    if problem.enters_blocks_last:
        remaining = [each for each in remaining if not each.within_block] or remaining
    result = [each for each in problem.result if each in remaining]
    if result[1:] or (result and not problem.allows_workspace):
        yield result[0]
        return
    reductions = [each for each in remaining if each.dimension not in problem.output]
    chooses = [each for each in remaining if each not in reductions and not each.within_block]
    added = {each.defines for each in problem.equations}
    later = [each for each in reductions if each.dimension not in added][1:]
    for variable in remaining if problem.allows_scatter else chooses or remaining:
        is_early = variable.within_block and Axis(variable.dimension, variable.block) in remaining
        if not is_early and not (problem.keeps_reduction_order and variable in later):
            yield variable


def _extended(problem: Problem, prefix: _Prefix, variable: Axis, place: int) -> _Prefix:
    cost, converted, stepped = prefix.cost, prefix.converted, {}
    for number, stored in problem.operands.items():
        loops = {each.dimension for each in stored.variables}
        if variable.dimension not in loops:
            continue
        at = sum(each.dimension in loops for each in prefix.order)
        if number not in converted and stored.variables[at] != variable:
            cost, converted = cost + _CONVERSION_COST * stored.entries, converted | {number}
        if number in converted:
            stepped[number] = min(_size(variable), _children(at, len(loops)))
        elif not stored.levels[at].is_full:
            stepped[number] = stored.children(at)
    if problem.sampler is not None and any(each not in problem.result for each in prefix.order):
        stepped.pop(problem.sampler, None)  # Under a workspace it is looked up, and limits nothing.
    chosen = {each.dimension for each in prefix.order}
    skips = (
        problem.visits_absence_once
        and chosen.issuperset(problem.output)
        and len(stepped) == len(problem.operands)
    )
    trips = max(stepped.values()) if skips else _trip_count(problem, variable, stepped)
    iterations = prefix.iterations * trips
    cost += iterations + place / (1 + len(prefix.order))
    return _Prefix(cost, iterations, (*prefix.order, variable), converted)


def _trip_count(problem: Problem, variable: Axis, stepped: Mapping[int, float]) -> float:
    everything, matters = frozenset(problem.operands), problem.lattice.matters
    if not stepped or matters(everything.difference(stepped)):
        return _size(variable)
    needed = [count for number, count in stepped.items() if not matters(everything - {number})]
    return min(needed) if needed else max(stepped.values())


def _size(variable: Axis) -> float:
    return variable.block if variable.within_block else _LONG / variable.block


def _children(at: int, rank: int) -> float:
    """Of one parent, at a sparse level."""
    if at > 0:
        return _SHORT
    return _LONG if rank > 1 else _LONG / _SHORT
