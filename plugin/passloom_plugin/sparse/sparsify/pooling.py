"""A maximum or the like over windows, in which absent entries count, but one counts as all do.

The stored entries are reduced and counted. A window that has fewer than its size then gets a zero.
"""

from dataclasses import dataclass, replace

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import LESS, Value, integer, integer_attr
from passloom_plugin.core.indices import Index
from passloom_plugin.formats.assembly import empty, shape_of
from passloom_plugin.sparse.sparsify.algebra import Algebra
from passloom_plugin.sparse.sparsify.body import read_body
from passloom_plugin.sparse.sparsify.dense import loop_sizes
from passloom_plugin.sparse.sparsify.expression import (
    Absent,
    Accumulator,
    Apply,
    Element,
    Expression,
    Invariant,
    counting,
)
from passloom_plugin.sparse.sparsify.kernel import Formula, Operand
from passloom_plugin.sparse.sparsify.lattice import Present
from passloom_plugin.sparse.sparsify.plan import Plan
from passloom_plugin.sparse.sparsify.zeros import simplify

_COUNTLESS = 2**62


@dataclass(frozen=True)
class Pooling:
    kernel: Formula
    algebra: Algebra

    @staticmethod
    def of(kernel: Formula, algebra: Algebra) -> "Pooling | None":
        has_windows = kernel.equations and kernel.reductions and not kernel.output.equations
        is_plain = algebra.is_arithmetic and algebra.inputs and not kernel.rule
        applies = has_windows and is_plain and algebra.one_visit_covers_absence()
        return Pooling(kernel, algebra) if applies else None

    def over_entries(self) -> Formula:
        kernel, unchanged = self.kernel, Accumulator(self.kernel.output.element_type)
        inputs = (
            each if kernel.reads(each) else replace(each, element=None) for each in kernel.inputs
        )
        return replace(
            kernel,
            inputs=tuple(inputs),
            rule=lambda present: self.algebra.body(present) if present else unchanged,
        )

    def counting(self, over_entries: Plan) -> Formula:
        """The plan has the operands in the form that the loops need."""
        kernel, count = over_entries.kernel, integer(64)
        inputs = (over_entries.operands.get(n, each) for n, each in enumerate(kernel.inputs))
        model = ir.RankedTensorType(kernel.output.value.type)
        tensor = ir.RankedTensorType.get(model.shape, count, model.encoding)
        output = Operand(
            empty(tensor, shape_of(kernel.output.value)), kernel.output.subscripts, None
        )
        return replace(kernel, inputs=tuple(inputs), output=output, rule=counting(count, bool))

    def finishing(self, reduced: Value, counts: Value) -> Formula:
        kernel, of = self.kernel, self.kernel.output.element_type
        size = ix.cast(ix.value(self._window_size()), integer(64))

        def rule(present: Present) -> Expression:
            so_far, count = (
                Element(each, n) if n in present or not kernel.output.encoding else Absent(each)
                for n, each in enumerate([of, size.type])
            )
            operands, predicate = (count, Invariant(size.type, size)), integer_attr(LESS)
            has_gap = Apply(integer(1), "arith.cmpi", operands, {"predicate": predicate})
            with_zero = read_body(kernel, frozenset(), so_far=so_far)
            return simplify(Apply(of, "arith.select", (has_gap, with_zero, so_far), {}))

        inputs = Operand.whole(reduced, reduced), Operand.whole(counts, counts)
        output = Operand.whole(empty(reduced.type, shape_of(reduced)))
        return Formula(kernel.op, inputs, output, kernel.yields, rule=rule)

    def _window_size(self) -> Index:
        total: Index = 1
        for size in map(loop_sizes(self.kernel).__getitem__, self.kernel.reductions):
            fits = ix.at_most(total, ix.div(_COUNTLESS, ix.maximum(size, 1)))
            total = ix.select(fits, ix.mul(ix.value(total), size), _COUNTLESS)
        return total
