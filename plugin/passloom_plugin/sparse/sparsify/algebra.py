"""What a kernel's body does for each set of present operands, whatever the order of the loops."""

import functools

from passloom_plugin.core.traversal import ops_in
from passloom_plugin.dialects import combiners
from passloom_plugin.sparse.sparsify.body import read_body
from passloom_plugin.sparse.sparsify.dense import is_blank
from passloom_plugin.sparse.sparsify.expression import (
    Absent,
    Accumulator,
    Element,
    Expression,
    KeptOrDropped,
    LoopIndex,
    combiner,
    may_trap,
    nodes_of,
    outcomes,
    reads,
)
from passloom_plugin.sparse.sparsify.kernel import SEMIRING_OPS, Formula
from passloom_plugin.sparse.sparsify.lattice import Lattice, Present


class Algebra:
    def __init__(self, kernel: Formula) -> None:
        self._kernel = kernel
        is_sparse = kernel.output.encoding is not None
        # Without reductions, a sparse result starts with no entries, and no loop meets one again.
        starts_absent = is_sparse and not kernel.has_reductions
        self.body = functools.cache(
            functools.partial(read_body, kernel, result_is_present=not starts_absent)
        )
        self.inputs = frozenset(n for n, each in kernel.sparse_inputs.items() if kernel.reads(each))
        accumulates = kernel.reads(kernel.output) or kernel.has_reductions
        self.overwrites = starts_absent or not accumulates
        """Whether each element is assigned once, so that the result can start as zeros."""
        self.is_arithmetic = not any(ops_in(op, *SEMIRING_OPS) for op in kernel.ops)
        self.terms = Lattice(self._changes_result, is_monotone=self.is_arithmetic)
        """The lattice of the loops that compute an element."""
        self.cases = self.terms.points(self.inputs, self.inputs)
        is_seeded = is_sparse and kernel.has_reductions and not is_blank(kernel.output.value)
        self.seed = len(kernel.inputs) if is_seeded else None
        """In `C += A @ B` with a sparse C, the entries that C starts with count as one more input.
        This is that input's number, or None if the result starts empty."""
        self.all_present = self.inputs | ({self.seed} if self.seed is not None else set())
        self.combiner = self._common_combiner()
        """The op that folds each term into the result, so that the terms may come in any order."""
        self.sampler = self._find_sampler() if is_sparse else None
        """The number of the input, if any, at whose entries the result is sampled: it has an entry
        there and nowhere else. That is S in `S * (A @ B)`."""
        self.entries = Lattice(self._makes_entry, is_monotone=True)
        """The lattice of the loops that choose an element."""

    def is_idle(self, body: Expression) -> bool:
        idle = Absent if self.overwrites else Accumulator
        return all(isinstance(outcome, idle) for outcome in outcomes(body))

    @property
    def chooses(self) -> bool:
        """Whether values, and not only patterns, decide which entries there are."""
        return any(isinstance(self.body(case), KeptOrDropped) for case in self.cases)

    def allows_workspace(self) -> bool:
        """A workspace is sized without values, and also computes terms that a sampler discards."""
        bodies = list(map(self.body, self.cases))
        forks = (
            node for body in bodies for node in nodes_of(body) if isinstance(node, KeptOrDropped)
        )
        if any(reads(fork.condition, Accumulator) for fork in forks):
            return False
        return self.sampler is None or not any(map(may_trap, bodies))

    def one_visit_covers_absence(self) -> bool:
        """Whether all entries that every operand lacks do what one of them does, as in a max."""
        body = self.body(frozenset())
        if self.is_idle(body):
            return False
        if isinstance(body, Absent):
            return self.combiner is not None
        is_constant = not reads(body, Element, LoopIndex)
        return is_constant and combiners.is_idempotent(self.combiner or "")

    def _changes_result(self, present: Present) -> bool:
        return not self.is_idle(self.body(present))

    def _makes_entry(self, present: Present) -> bool:
        if self.sampler is not None:
            return self.sampler in present
        return self.seed in present or self.terms.matters(present & self.inputs)

    def _common_combiner(self) -> str | None:
        results = [each for case in self.cases for each in outcomes(self.body(case))]
        names = {combiner(each) for each in results if not isinstance(each, Accumulator | Absent)}
        name = names.pop() if len(names) == 1 else None
        zeroes = any(isinstance(each, Absent) for each in results)
        return name if not zeroes or name in combiners.PRODUCTS else None

    def _find_sampler(self) -> int | None:
        kernel = self._kernel
        unseeded = (self.body(case, result_is_present=False) for case in self.cases)
        if self.seed is not None:
            is_gate = all(isinstance(each, Absent) for body in unseeded for each in outcomes(body))
            return self.seed if is_gate else None
        # A sum keeps its mask's whole pattern, with zeros where no term falls.
        is_masked_sum = (
            kernel.has_reductions
            and self.combiner in combiners.SUMS
            and not any(ops_in(op, "sparse_tensor.reduce") for op in kernel.ops)
        )
        follows_one_input = len(self.inputs) == 1 and self.cases == [self.inputs]
        if self.chooses or not (is_masked_sum or follows_one_input):
            return None
        for number, operand in kernel.sparse_inputs.items():
            is_needed = all(number in case for case in self.cases)
            if is_needed and set(operand.dimensions) == set(kernel.output.dimensions):
                return number
        return None
