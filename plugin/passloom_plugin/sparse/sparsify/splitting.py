"""Takes a part out of a body whose merge lattice would be too large, to be computed first."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from mlir import ir

from passloom_plugin.core.building import Value, read_integer
from passloom_plugin.core.traversal import captured_values, ops_in
from passloom_plugin.dialects import combiners
from passloom_plugin.formats.assembly import empty, shape_of
from passloom_plugin.formats.types import unblocked_type
from passloom_plugin.sparse.sparsify.body import read_body
from passloom_plugin.sparse.sparsify.expression import Absent, combiner
from passloom_plugin.sparse.sparsify.kernel import Formula, Operand

_MOST_SPARSE_INPUTS = 3


@dataclass(frozen=True)
class Split:
    whole: Formula
    value: Value
    """The value of the body that the first kernel computes."""
    inputs: tuple[Operand, ...]
    """Those that it depends on."""
    continues_result: bool
    """Whether it is the result so far, as the sum of the first few terms is."""

    @staticmethod
    def of(kernel: Formula, reassociate: bool) -> "Split | None":
        """The largest part that is still small, and that leaves fewer sparse operands."""
        if kernel.rule or kernel.equations:
            return None
        splits = [each for each in _candidates(kernel) if each._is_sound(reassociate)]
        return max(splits, key=lambda each: len(each._sparse), default=None)

    def first(self) -> Formula:
        if self.continues_result:
            return replace(self.whole, yields=self.value, inputs=self.inputs)
        model = self._sparse[0]
        if self._is_sparse:
            tensor = unblocked_type(model.value.type, self.value.type)
        else:
            tensor = ir.RankedTensorType.get(ir.ShapedType(model.value.type).shape, self.value.type)
        output = Operand(empty(tensor, shape_of(model.value)), model.subscripts, None)
        return replace(self.whole, inputs=self.inputs, output=output, yields=self.value)

    def rest(self, computed: Value) -> Formula:
        kernel = self.whole
        if self.continues_result:
            kernel = replace(kernel, output=Operand(computed, kernel.output.subscripts, self.value))
        else:
            part = Operand(computed, self._sparse[0].subscripts, self.value)
            kernel = replace(kernel, inputs=(*kernel.inputs, part))
        inputs = tuple(
            each for each in kernel.inputs if each not in self._sparse or kernel.reads(each)
        )
        return replace(kernel, inputs=inputs)

    @property
    def _sparse(self) -> list[Operand]:
        return [each for each in self.inputs if each.encoding]

    def _is_sound(self, reassociate: bool) -> bool:
        whole, sparse = self.whole, self._sparse
        if not 2 <= len(sparse) <= _MOST_SPARSE_INPUTS:
            return False
        stand_in = Operand(sparse[0].value, sparse[0].subscripts, self.value)
        rest = replace(whole, inputs=(*whole.inputs, stand_in))
        if sum(not rest.reads(each) for each in sparse) < (1 if self.continues_result else 2):
            return False
        if self.continues_result:
            return self._can_continue(rest, reassociate)
        loops = set(sparse[0].dimensions)
        indexed = (ops_in(op, "linalg.index") for op in whole.ops_computing(self.value))
        fits_dense_result = not whole.output.encoding and loops <= set(whole.output.dimensions)
        return (
            all(set(each.dimensions) == loops for each in sparse)
            and all(set(each.dimensions) <= loops for each in self.inputs)
            and all(read_integer(op, "dim") in loops for ops in indexed for op in ops)
            and (self._is_sparse or fits_dense_result)
        )

    def _can_continue(self, rest: Formula, reassociate: bool) -> bool:
        whole = self.whole
        if self.value.type != whole.output.element_type or rest.reads(whole.output):
            return False
        if not whole.has_reductions:
            return True
        # Each part must run through all the reductions, and the order of the terms must not matter.
        reductions = set(whole.loops).difference(whole.output.dimensions)
        parts = self.inputs, filter(rest.reads, whole.inputs)
        name = combiner(read_body(whole, frozenset(whole.sparse_inputs)))
        return (
            all(reductions <= {loop for each in part for loop in each.dimensions} for part in parts)
            and name is not None
            and (reassociate or not combiners.rounds(name))
        )

    @property
    def _is_sparse(self) -> bool:
        """Whether the part is zero where its operands are."""
        return isinstance(read_body(replace(self.whole, yields=self.value), frozenset()), Absent)


def _candidates(kernel: Formula) -> Iterator[Split]:
    for value in (result for op in kernel.ops for result in op.results):
        used = set().union(*map(captured_values, kernel.ops_computing(value)))
        inputs = tuple(each for each in kernel.inputs if each.element in used)
        if value != kernel.yields and None not in (n for each in inputs for n in each.dimensions):
            yield Split(kernel, value, inputs, kernel.output.element in used)
