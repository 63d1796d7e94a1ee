"""Lets the formulas that gain by it read an argument in a second format, chosen for its entries."""

import functools
from dataclasses import replace

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, emit
from passloom_plugin.core.control import branch
from passloom_plugin.core.traversal import after_definition, ancestors, body_of, users
from passloom_plugin.dialects.facts import FEW_COLUMNS
from passloom_plugin.dialects.requests import Request
from passloom_plugin.dialects.runtime import TUNED
from passloom_plugin.formats.encoding import Encoding
from passloom_plugin.formats.forms import is_argument, kept_form, listed_forms
from passloom_plugin.formats.named import CSR_LEVELS
from passloom_plugin.formats.types import encoding_of
from passloom_plugin.formats.views import VIEW, plain_type
from passloom_plugin.sparse.sparsify.algebra import Algebra
from passloom_plugin.sparse.sparsify.dense_result import DenseEmitter
from passloom_plugin.sparse.sparsify.kernel import Formula, UnsupportedError, indexing_maps
from passloom_plugin.sparse.sparsify.nest import LoopNest
from passloom_plugin.sparse.sparsify.plan import Plan


def tunable_arguments(function: ir.Operation) -> tuple[int, ...]:
    """Those that some op may read in a second format."""

    def may_gain(op: ir.Operation) -> bool:
        try:
            return len(op.results) == 1 and _is_product(Formula.of(op))
        except UnsupportedError:
            return False

    return tuple(
        number
        for number, argument in enumerate(body_of(function).arguments)
        if encoding_of(argument.type)
        if any(indexing_maps(op) and may_gain(op) for op in users(argument))
    )


def emit_in_best_format(emitter: DenseEmitter) -> None:
    """With many dense columns, what counts is how those are read, and CSR serves best."""

    def emit_loops(chosen: LoopNest) -> Values:
        return replace(emitter, nest=chosen).update(chosen.root)

    nest = emitter.nest
    plan, tuned = nest.plan, _with_tuned_operand(nest.plan)
    if tuned is None:
        emit_loops(nest)
        return
    (matrix,) = tuned.sparse_inputs.values()
    sizes = (size for loop, size in nest.sizes.items() if loop not in matrix.dimensions)
    columns = functools.reduce(ix.mul, sizes, 1)
    branch(
        columns <= FEW_COLUMNS if isinstance(columns, int) else ix.at_most(columns, FEW_COLUMNS),
        [],
        lambda: emit_loops(LoopNest(_rows_first(Plan.of(tuned, Algebra(tuned), plan.reassociate)))),
        lambda: emit_loops(nest),
    )


def _rows_first(plan: Plan) -> Plan:
    (matrix,) = plan.operands.values()
    rows = matrix.variables[0]
    return replace(plan, order=[rows, *(each for each in plan.order if each != rows)])


def _with_tuned_operand(plan: Plan) -> Formula | None:
    """The same formula on the second format, if it may sum each row's entries in any order."""
    kernel = plan.kernel
    if not (plan.combiner and _is_product(kernel)):
        return None
    ((number, operand),) = kernel.sparse_inputs.items()
    encoding = _tuned_encoding(operand.value)
    may_skip = not plan.algebra.terms.matters(frozenset())
    if encoding is None or not (may_skip or plan.algebra.one_visit_covers_absence()):
        return None
    if not may_skip and len(encoding.levels) > 2:  # Blocks would visit each absent entry.
        return None
    form = kept_form(operand.value, encoding)
    if not encoding.is_upstreams:
        with after_definition(form):
            form = emit(VIEW, form, to=plain_type(form.type))
    inputs = list(kernel.inputs)
    inputs[number] = replace(operand, value=form)
    return replace(kernel, inputs=tuple(inputs))


def _is_product(kernel: Formula) -> bool:
    """Whether it reduces the rows of one CSR matrix, among dense operands, to a dense result."""
    if len(kernel.sparse_inputs) != 1 or kernel.output.encoding or kernel.equations:
        return False
    (matrix,) = kernel.sparse_inputs.values()
    return (
        tuple(replace(level, ordered=True) for level in matrix.levels) == CSR_LEVELS
        and kernel.request == Request()
        and kernel.reductions == [matrix.dimensions[1]]
    )


def _tuned_encoding(tensor: Value) -> Encoding | None:
    if not is_argument(tensor):
        return None
    argument: ir.BlockArgument[ir.Type] = ir.BlockArgument(tensor)
    offered = dict(listed_forms(next(ancestors(argument.owner.owner)), TUNED))
    of = offered.get(argument.arg_number)
    return None if of is None else encoding_of(of)
