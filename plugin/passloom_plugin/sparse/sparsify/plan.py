"""The loops of a kernel, and which levels of which operands each one walks."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from passloom_plugin.core.building import Value
from passloom_plugin.dialects import combiners
from passloom_plugin.dialects.requests import ORDER, TILE_SIZES, refusal
from passloom_plugin.formats.encoding import Axis, Encoding, Level
from passloom_plugin.sparse.numbering import Numbering
from passloom_plugin.sparse.sparsify.algebra import Algebra
from passloom_plugin.sparse.sparsify.equations import Equation
from passloom_plugin.sparse.sparsify.following import following_order
from passloom_plugin.sparse.sparsify.kernel import Formula, Operand
from passloom_plugin.sparse.sparsify.lattice import Lattice, Present
from passloom_plugin.sparse.sparsify.order import (
    Problem,
    Stored,
    cheapest_order,
    streaming_order,
    with_dense_loops,
)


@dataclass(frozen=True)
class Walker:
    """A level of an operand that a loop walks."""

    operand: int
    number: int
    level: Level


@dataclass(frozen=True)
class Plan:
    kernel: Formula
    algebra: Algebra
    order: list[Axis]
    operands: dict[int, Operand]
    """The sparse operands that the loops walk: the inputs, and a sparse result's seed."""
    reassociate: bool
    for_gpu: bool = False
    numberings: Mapping[int, Numbering] = field(default_factory=dict)
    """For the loops whose coordinates, in `operands`, may have been replaced by smaller ones."""
    gathers_blocks: bool = False
    """Whether each slot of the workspace holds a dense block of the result."""

    @staticmethod
    def of(
        kernel: Formula,
        algebra: Algebra,
        reassociate: bool,
        for_gpu: bool = False,
        gathers_blocks: bool = False,
    ) -> "Plan":
        numbered = enumerate((*kernel.inputs, kernel.output))
        operands = {number: each for number, each in numbered if number in algebra.all_present}
        plan = Plan(kernel, algebra, [], operands, reassociate, for_gpu, {}, gathers_blocks)
        problem = Problem(
            kernel.loops,
            {number: Stored(each.variables, each.levels) for number, each in operands.items()},
            kernel.output.dimensions,
            plan.result_variables,
            algebra.terms if algebra.seed is None else _with_seed(algebra),
            algebra.sampler,
            not for_gpu and algebra.allows_workspace(),
            keeps_reduction_order=algebra.combiner is None,
            visits_absence_once=algebra.one_visit_covers_absence(),
            allows_scatter=not for_gpu or plan.scatters,
            equations=kernel.equations,
            enters_blocks_last=gathers_blocks,
        )
        streams = not (operands or kernel.output.encoding or kernel.equations or for_gpu)
        subscripts = [each.dimensions for each in kernel.inputs]
        order = streaming_order(subscripts, kernel.output.dimensions) if streams else None
        plan = replace(plan, order=order or _loop_order(problem))
        return plan._reordered(problem) if kernel.request.order and kernel.loops else plan

    def _reordered(self, problem: Problem) -> "Plan":
        wanted = [loop for loop in self.kernel.request.order if loop in problem.loops]
        if not self.combiner and [n for n in wanted if n in self.reductions] != self.reductions:
            reason = f"the reduction loops must stay in the order {self.reductions}"
            raise refusal(self.kernel.op, ORDER, f"{reason}, as {self.why_in_order}")
        # With only dense inputs the result has no zeros, which a workspace cannot leave out.
        gathers = problem.allows_workspace and bool(self.operands)
        order = _loop_order(replace(problem, requested=wanted, allows_workspace=gathers))
        if not order:
            levels = [each.dimension for each in problem.result if not each.within_block]
            reason = f"{self.result_name} is built level by level, so the loops {levels} come first"
            leeway = "; only the last may be inside a reduction" * bool(gathers and self.reductions)
            raise refusal(self.kernel.op, ORDER, reason + leeway)
        return replace(self, order=order)

    @property
    def tiled(self) -> list[Axis]:
        return [each for each in self.order if each.dimension in self.kernel.request.tile_sizes]

    def check_tiles(self) -> None:
        """Only the final plan can tell, as a conversion changes which levels are dense."""
        for variable in self.tiled:
            loop = variable.dimension
            if self.kernel.output.encoding:
                reason = f"{self.result_name} is built in order, and tiles would come back to a row"
            elif variable.block > 1:
                reason = f"a format already splits loop {loop} into blocks"
            elif self.may_be_absent(self.order.index(variable), self.algebra.all_present):
                reason = f"loop {loop} walks a sparse level, and only a dense loop can be tiled"
            elif not self.combiner and loop in self.reductions[1:]:
                reason = f"tiles of loop {loop} would reorder the terms, and {self.why_in_order}"
            else:
                continue
            raise refusal(self.kernel.op, TILE_SIZES, reason)

    @property
    def reductions(self) -> list[int]:
        """The loops that do not index the result, outermost first."""
        variables = (each for each in self.order if each.dimension in self.kernel.reductions)
        return [each.dimension for each in variables if not each.within_block]

    @property
    def why_in_order(self) -> str:
        """For a reduction that has no `combiner`."""
        if self.algebra.combiner:
            return "regrouping floating-point terms needs 'reassociate'"
        return "the reduction depends on the order of its terms"

    @property
    def result_name(self) -> str:
        op = self.kernel.op.operation
        is_final = self.kernel.output.value in list(op.operands) or "linalg." not in op.name
        return "the sparse result" if is_final else "a sparse temporary that the op needs"

    @property
    def combiner(self) -> str | None:
        """The op with which a reduction may be regrouped."""
        name = self.algebra.combiner
        return None if name is None or (combiners.rounds(name) and not self.reassociate) else name

    @property
    def scatters(self) -> bool:
        """Whether the threads of a GPU may update one element of the result, atomically."""
        return combiners.has_atomic(self.combiner or "", self.kernel.output.element_type)

    @property
    def result_encoding(self) -> Encoding:
        assert self.kernel.output.encoding is not None, "asked only of a sparse result"
        return self.kernel.output.encoding

    @property
    def result_variables(self) -> tuple[Axis, ...]:
        """Those that choose an entry of a sparse result, or a block of entries."""
        variables = self.kernel.output.variables
        return tuple(each for each in variables if not (self.gathers_blocks and each.within_block))

    @property
    def has_workspace(self) -> bool:
        """Whether a reduction encloses the loop over a sparse result's last level."""
        levels = self.result_variables
        return tuple(self.order[: len(levels)]) != levels

    @property
    def entry_depth(self) -> int:
        """How many outer loops choose a place in a sparse result, in the order of its levels."""
        return len(self.result_variables) - self.has_workspace

    def before_renumbering(self, tensor: Value) -> Value:
        for numbering in reversed(list(self.numberings.values())):
            tensor = numbering.source_of(tensor) or tensor
        return tensor

    def lattice(self, depth: int) -> Lattice:
        return self.algebra.entries if depth < self.entry_depth else self.algebra.terms

    def walkers(self, depth: int, present: Present) -> list[Walker]:
        """The levels that a loop walks, of the operands still present."""
        variable, looked_up = self.order[depth], depth >= self.entry_depth
        return [
            Walker(number, level, operand.levels[level])
            for number, operand in self.operands.items()
            if number in present and variable in operand.variables
            if not (looked_up and number in (self.algebra.sampler, self.algebra.seed))
            for level in [operand.variables.index(variable)]
        ]

    def confining(self, depth: int) -> list[Equation]:
        """The equations that narrow a loop. Outside its reductions, each element is met anyway."""
        return [
            each
            for each in self.kernel.equations
            if self.order[depth].dimension in each.factors
            and any(map(self.kernel.is_reduction, each.over(self.order[: depth + 1])))
        ]

    def is_settled(self, depth: int) -> bool:
        """Whether a loop has one iteration at most."""
        variable, *inner = self.order[depth:]
        return any(each.settles(variable, [variable, *inner]) for each in self.confining(depth))

    def has_one_value(self, depth: int) -> bool:
        """Whether the loop around this one was narrowed so that an equation has its solution."""
        variable, confining = self.order[depth], self.confining(depth)
        if len(confining) != 1 or not self.is_settled(depth):
            return False
        factors = confining[0].over(self.order)
        outer = list(map(self.order.index, factors))[-2:-1]
        return abs(factors[variable]) == 1 and any(confining[0] in self.confining(n) for n in outer)

    def may_be_absent(self, depth: int, present: Present) -> set[int]:
        return {each.operand for each in self.walkers(depth, present) if not each.level.is_full}

    def points(self, depth: int, present: Present) -> list[Present]:
        return self.lattice(depth).points(present, self.may_be_absent(depth, present))

    def visits_every_coordinate(self, depths: range, present: Present) -> bool:
        return not depths or self.lattice(depths[-1]).matters(self.never_absent(depths, present))

    def never_absent(self, depths: range, present: Present) -> Present:
        return present.difference(*(self.may_be_absent(depth, present) for depth in depths))

    def only_reductions_from(self, depth: int) -> bool:
        return all(map(self.kernel.is_reduction, self.order[depth:]))


def _loop_order(problem: Problem) -> list[Axis]:
    """An operand that disagrees must be converted.

    There are no loops if a sparse result cannot be built in the requested order.
    """
    order = (following_order if problem.equations else cheapest_order)(problem)
    return with_dense_loops(problem, order)


def _with_seed(algebra: Algebra) -> Lattice:
    """For the cost model: a seed limits the loops if it samples, and else costs little."""

    def changes_result(present: Present) -> bool:
        is_sampled = algebra.sampler is None or algebra.sampler in present
        return is_sampled and algebra.terms.matters(present & algebra.inputs)

    return Lattice(changes_result, is_monotone=True)
