"""Every decision about a kernel, made before any IR is built."""

from dataclasses import dataclass

from passloom_plugin.sparse import combiners
from passloom_plugin.sparse.encoding import Axis, Level
from passloom_plugin.sparse.sparsify.body import read_body
from passloom_plugin.sparse.sparsify.expression import (
    Absent,
    Accumulator,
    Element,
    Expression,
    LoopIndex,
    combiner,
    reads,
)
from passloom_plugin.sparse.sparsify.kernel import Kernel, UnsupportedError
from passloom_plugin.sparse.sparsify.lattice import Lattice, Present, subsets
from passloom_plugin.sparse.sparsify.order import loop_order

# A lattice has up to 2^n points for n operands, at each level.
MOST_SPARSE_OPERANDS = 5


@dataclass(frozen=True)
class Walker:
    """A level of an operand that a loop walks."""

    operand: int
    number: int
    level: Level


class Plan:
    def __init__(self, kernel: Kernel, reassociate: bool) -> None:
        sparse = kernel.sparse_inputs
        if len(sparse) > MOST_SPARSE_OPERANDS:
            raise UnsupportedError(f"it has more than {MOST_SPARSE_OPERANDS} sparse operands")
        self.kernel = kernel
        self.reassociate = reassociate
        self.all_present = frozenset(sparse)
        self.bodies = {present: read_body(kernel, present) for present in subsets(sparse)}
        self.order = loop_order(
            [operand.variables for operand in sparse.values()],
            kernel.loop_count,
            kernel.output.dimensions,
        )
        self.overwrites = not any(map(kernel.is_reduction, self.order)) and not any(
            reads(body, Accumulator) for body in self.bodies.values()
        )
        """Whether each element is assigned once, so that the result can start as zeros."""
        self.lattice = Lattice(lambda present: not self.is_idle(self.bodies[present]))
        self.combiner = self._common_combiner()
        self._check_merges_are_ordered()

    def is_idle(self, body: Expression) -> bool:
        return isinstance(body, Absent if self.overwrites else Accumulator)

    def walkers(self, variable: Axis, present: Present) -> list[Walker]:
        """The levels that the loop over `variable` walks, of the operands still present."""
        return [
            Walker(number, level, operand.encoding.levels[level])
            for number, operand in enumerate(self.kernel.inputs)
            if operand.encoding and number in present and variable in operand.variables
            for level in [operand.variables.index(variable)]
        ]

    def only_reductions_from(self, depth: int) -> bool:
        return all(map(self.kernel.is_reduction, self.order[depth:]))

    def one_visit_covers_absence(self) -> bool:
        """Whether all entries that every operand lacks do what one of them does, as in a max."""
        body = self.bodies[frozenset()]
        is_constant = not reads(body, Element, LoopIndex)
        return is_constant and combiners.is_idempotent(combiner(body) or "")

    def _common_combiner(self) -> str | None:
        names = {combiner(body) for body in self.bodies.values() if not self.is_idle(body)}
        name = names.pop() if len(names) == 1 else None
        return None if name is None or (combiners.rounds(name) and not self.reassociate) else name

    def _check_merges_are_ordered(self) -> None:
        for variable in self.order:
            walkers = self.walkers(variable, self.all_present)
            stepped = [walker for walker in walkers if not walker.level.is_full]
            for walker in stepped:
                merges = len(stepped) > 1 or self.lattice.matters(
                    self.all_present - {walker.operand}
                )
                if merges and not walker.level.ordered:
                    raise UnsupportedError("it would have to merge a 'nonordered' level")
