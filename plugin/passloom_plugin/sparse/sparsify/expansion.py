"""Copies each entry of an operand to every iteration that reads it.

The copy is indexed by the op's own loops, so they can walk it in the order of a sparse result, or
merge it with other operands.
"""

import functools
from dataclasses import dataclass, replace

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, emit
from passloom_plugin.core.indices import Index
from passloom_plugin.formats.axes import joined
from passloom_plugin.formats.encoding import Axis, Level
from passloom_plugin.sparse.sorting import Entries, Visit, sorted_tensor
from passloom_plugin.sparse.sparsify.dense import loop_sizes
from passloom_plugin.sparse.sparsify.expression import counting
from passloom_plugin.sparse.sparsify.kernel import Formula, Operand
from passloom_plugin.sparse.sparsify.lattice import Present
from passloom_plugin.sparse.sparsify.nest import LoopNest, Point
from passloom_plugin.sparse.sparsify.plan import Plan

# The searches for one row cost about as much as this many coordinates of a workspace.
_SEARCH_COST = 4


@dataclass(frozen=True)
class Expansion:
    kernel: Formula
    number: int
    partners: tuple[Operand, ...] = ()
    """Inputs that every term needs. Only the iterations at which they have entries get a copy."""
    is_needed: bool = False
    """Whether every term needs the operand. Its copy then satisfies the result's equations."""

    @staticmethod
    def forced(kernel: Formula) -> "Expansion | None":
        """Of any operand that has equations."""
        numbers = (n for n, each in kernel.sparse_inputs.items() if each.equations)
        return next((each for n in numbers if (each := Expansion(kernel, n))._loops), None)

    @staticmethod
    def of(plan: Plan, is_forced: bool = False) -> "Expansion | None":
        """None if the loops follow the entries as planned, or if nothing could make them."""
        kernel, inputs = plan.kernel, plan.algebra.inputs
        if not kernel.equations or plan.algebra.terms.matters(frozenset()):
            return None
        needed = {n: kernel.inputs[n] for n in sorted(_needed(plan))}
        for number in sorted(inputs, key=lambda n: n not in needed):
            alone = Expansion(kernel, number)
            operand, loops = kernel.inputs[number], alone._loops
            if not loops or not (operand.equations or set(loops) - set(operand.dimensions)):
                continue
            free = set(loops) - set(operand.dimensions)
            partners = [each for n, each in needed.items() if n != number and free & each.loops]
            is_due = is_forced or _searches_slowly(plan, bool(partners))
            if number not in needed or is_due:
                return replace(alone, partners=tuple(partners), is_needed=number in needed)
        return None

    def readers(self) -> Formula:
        """A kernel whose terms are the iterations that get a copy. The operand is its input 0."""
        operand = self.kernel.inputs[self.number]
        operand = replace(operand, equations=operand.equations + self.kernel.output.equations)
        inputs = operand, *self.partners
        total = Operand(ix.value(0), ir.AffineMap.get_empty(), None)
        rule = counting(total.element_type, lambda present: len(present) == len(inputs))
        sizes = loop_sizes(self.kernel)
        return Formula(self.kernel.op, inputs, total, self.kernel.yields, rule=rule, sizes=sizes)

    def applied(self, readers: Plan) -> Formula:
        """The kernel, with the copy in place of the operand."""
        nest, loops, inputs = LoopNest(readers), self._loops, list(self.kernel.inputs)

        def each(visit: Visit) -> None:
            def descend(point: Point, _: Values) -> Values:
                if point.depth < len(readers.order):
                    return nest.loop(point, [], descend)
                visit([joined(point.coordinates, n) for n in loops], nest.element(point, 0))
                return []

            descend(nest.root, [])

        sizes, old = [nest.sizes[loop] for loop in loops], inputs[self.number]
        shape = [n if isinstance(n, int) else ir.ShapedType.get_dynamic_size() for n in sizes]
        tensor = ir.RankedTensorType.get(shape, old.element_type)
        entries = Entries(each, tensor, sizes, order=(), may_repeat=False, width=0)
        copy = sorted_tensor(entries, list(map(Axis, range(len(loops)))), has_dense_top=False)
        subscripts = ir.AffineMap.get(max(loops) + 1, 0, list(map(ir.AffineDimExpr.get, loops)))
        inputs[self.number] = Operand(copy, subscripts, old.element)
        output = replace(self.kernel.output, equations=()) if self.is_needed else self.kernel.output
        return replace(self.kernel, inputs=tuple(inputs), output=output, sizes=nest.sizes)

    @property
    def _loops(self) -> list[int]:
        """Those that index the copy: the result's in the order of its levels, then reductions."""
        kernel, output = self.kernel, self.kernel.output
        used = kernel.inputs[self.number].loops.union(
            *(each.loops for each in self.partners), *(each.factors for each in output.equations)
        )
        outer = [each.dimension for each in output.variables] or output.dimensions
        return [n for n in dict.fromkeys([*outer, *kernel.reductions]) if n in used]


def has_many_rows(plan: Plan, slack: int) -> Value | None:
    """Whether a copy would be quicker than the searches. None if the loops make none."""
    if not plan.operands or all(level.is_full for level in _searched_levels(plan)):
        return None
    counts = (
        emit("sparse_tensor.number_of_entries", each.value) for each in plan.operands.values()
    )
    room = ix.mul(functools.reduce(ix.add, list[Index](counts)), slack // _SEARCH_COST)
    sizes = loop_sizes(plan.kernel)
    for variable in plan.order[: plan.entry_depth]:
        room = ix.div(room, ix.maximum(sizes[variable.dimension], 1))
    return ix.equal(room, 0)


def _searches_slowly(plan: Plan, has_partners: bool) -> bool:
    """A row may be worth one search, but not one in each row of a partner, or a scan of COO."""
    levels = _searched_levels(plan)
    has_runs = any(not level.unique for each in plan.operands.values() for level in each.levels)
    is_slow = not plan.has_workspace or (has_runs and plan.entry_depth > 1)
    return any(has_partners or (is_slow and not level.is_full) for level in levels)


def _searched_levels(plan: Plan) -> list[Level]:
    """Those of a sparse result whose every row the loops try, to learn if it has any entries."""
    levels = plan.kernel.output.levels[: plan.entry_depth] if plan.algebra.sampler is None else ()
    return [
        level
        for depth, level in enumerate(levels)
        if plan.kernel.is_tied(plan.order[depth].dimension)
        if not plan.walkers(depth, _needed(plan))
    ]


def _needed(plan: Plan) -> Present:
    inputs = plan.algebra.inputs
    return frozenset(n for n in inputs if not plan.algebra.terms.matters(inputs - {n}))
