"""Lets the formulas that gain by it read an argument in a second format, chosen for its entries."""

from contextlib import suppress
from dataclasses import replace

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, emit, read_integer
from passloom_plugin.core.control import branch
from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.core.traversal import after_definition, ancestors, body_of, enclosing, users
from passloom_plugin.dialects.requests import Request
from passloom_plugin.dialects.runtime import TUNED, TUNED_COLUMNS
from passloom_plugin.formats.encoding import Encoding
from passloom_plugin.formats.forms import is_argument, kept_form, listed_forms
from passloom_plugin.formats.named import CSR_LEVELS
from passloom_plugin.formats.types import encoding_of
from passloom_plugin.formats.views import VIEW, plain_type
from passloom_plugin.sparse.sparsify.algebra import Algebra
from passloom_plugin.sparse.sparsify.dense_result import DenseEmitter
from passloom_plugin.sparse.sparsify.kernel import Formula, Operand, UnsupportedError
from passloom_plugin.sparse.sparsify.nest import LoopNest
from passloom_plugin.sparse.sparsify.plan import Plan


def tunable_arguments(function: ir.Operation) -> dict[int, bool]:
    """Those that some op may read in a second format, and whether one without dense columns may."""
    found: dict[int, bool] = {}
    for number, argument in enumerate(body_of(function).arguments):
        for op in users(argument) if encoding_of(argument.type) else ():
            with suppress(UnsupportedError, PassError):  # The passes will report it.
                if len(op.results) == 1 and _is_product(kernel := Formula.of(op)):
                    found[number] = found.get(number) or len(kernel.loops) == 2
    return found


def emit_in_best_format(emitter: DenseEmitter) -> None:
    """Dense columns share a vector with the rows, so those loops are for one number of them."""
    plan = emitter.nest.plan
    tuned = _with_tuned_operand(plan)

    def in_csr() -> Values:
        return emitter.update(emitter.nest.root)

    def in_second_format(kernel: Formula) -> Values:
        nest = LoopNest(_rows_first(Plan.of(kernel, Algebra(kernel), plan.reassociate)))
        return replace(emitter, nest=nest).update(nest.root)

    if tuned is None:
        in_csr()
    elif len(tuned.loops) == 2:
        in_second_format(tuned)
    else:
        ((loop, columns),) = tuned.sizes.items()
        size = emitter.nest.sizes[loop]
        fits = size == columns if isinstance(size, int) else ix.equal(size, columns)
        branch(fits, [], lambda: in_second_format(tuned), in_csr)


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
    if len(kernel.loops) > 2:
        module = enclosing(kernel.op, "builtin.module")
        if module is None or TUNED_COLUMNS not in module.attributes:
            return None
        kernel = replace(
            kernel, sizes={kernel.output.dimensions[1] or 0: read_integer(module, TUNED_COLUMNS)}
        )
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
        (len(kernel.loops) == 2 or _has_columns(kernel, matrix))
        and tuple(replace(level, ordered=True) for level in matrix.levels) == CSR_LEVELS
        and kernel.request == Request()
        and kernel.reductions == [matrix.dimensions[1]]
    )


def _has_columns(kernel: Formula, matrix: Operand) -> bool:
    """Whether there is one more loop, which runs along the rows of real dense matrices."""
    *row, column = kernel.output.dimensions or [None]
    operands = (*kernel.inputs, kernel.output)
    return (
        len(kernel.loops) == 3
        and row == list(matrix.dimensions[:1])
        and not any({None, column} & set(each.dimensions[:-1]) for each in operands)
        and not any(isinstance(each.element_type, ir.ComplexType) for each in operands)
    )


def _tuned_encoding(tensor: Value) -> Encoding | None:
    if not is_argument(tensor):
        return None
    argument: ir.BlockArgument[ir.Type] = ir.BlockArgument(tensor)
    offered = dict(listed_forms(next(ancestors(argument.owner.owner)), TUNED))
    of = offered.get(argument.arg_number)
    return None if of is None else encoding_of(of)
