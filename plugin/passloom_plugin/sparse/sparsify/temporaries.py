"""Gives the results of products the formats that are quickest, where no one can tell."""

from contextlib import suppress
from dataclasses import replace

from mlir import ir

from passloom_plugin.core.building import Value
from passloom_plugin.core.casts import change_type
from passloom_plugin.core.traversal import defining_op, is_used, ops_in, users
from passloom_plugin.dialects.requests import requests_on
from passloom_plugin.formats.assembly import empty, shape_of
from passloom_plugin.formats.encoding import Axis
from passloom_plugin.formats.named import nested_levels
from passloom_plugin.formats.types import encoding_of, is_sparse, with_format
from passloom_plugin.sparse.arguments import SIZE_QUERIES
from passloom_plugin.sparse.sparsify.algebra import Algebra
from passloom_plugin.sparse.sparsify.blocks import plan_in_blocks
from passloom_plugin.sparse.sparsify.conflicts import conflict_of
from passloom_plugin.sparse.sparsify.demands import takes_any_order
from passloom_plugin.sparse.sparsify.dense import is_blank
from passloom_plugin.sparse.sparsify.kernel import Formula, UnsupportedError
from passloom_plugin.sparse.sparsify.lattice import TooManyPointsError
from passloom_plugin.sparse.sparsify.plan import Plan

_CONVERT = "sparse_tensor.convert"


def choose_formats(root: ir.Operation, reassociate: bool) -> None:
    products = [op for op in ops_in(root) if _makes_sparse_tensor(op)]
    for op in products:
        with ir.InsertionPoint(op), op.location, suppress(UnsupportedError, TooManyPointsError):
            _compute_in_blocks(op, reassociate)
    for op in ops_in(root, _CONVERT) if products else ():
        if _has_blocks(op.operands[0]) and not is_used(op.result):
            op.erase()
    for op in products:
        with ir.InsertionPoint(op), op.location, suppress(UnsupportedError, TooManyPointsError):
            _leave_unsorted(op, reassociate)


def _makes_sparse_tensor(op: ir.Operation) -> bool:
    is_linalg = op.name.startswith("linalg.") and len(op.results) == 1
    has_sparse_result = is_linalg and is_sparse(op.result.type) and not requests_on(op)
    return has_sparse_result and is_blank(list(op.operands)[-1])


def _compute_in_blocks(op: ir.Operation, reassociate: bool) -> None:
    """A product of blocks gets a result in blocks, which is converted for those who need that."""
    inputs = list(map(_before_conversion, list(op.operands)[:-1]))
    if not any(map(_has_blocks, inputs)):
        return
    kernel = Formula.of(op)
    operands = (replace(old, value=new) for old, new in zip(kernel.inputs, inputs, strict=True))
    kernel = replace(kernel, inputs=tuple(operands))
    if not kernel.reductions or kernel.equations or (of := _result_in_blocks(kernel)) is None:
        return
    blank = empty(of, shape_of(kernel.output.value))
    kernel = replace(kernel, output=replace(kernel.output, value=blank))
    if plan_in_blocks(kernel, Algebra(kernel), reassociate):
        for number, value in enumerate([*inputs, blank]):
            op.operands[number] = value
        if of != op.result.type:
            change_type(op.result, of, _CONVERT)


def _leave_unsorted(op: ir.Operation, reassociate: bool) -> None:
    """Sorting the rows of a product takes a third of its time, and the next may not need it."""
    result, encoding = op.result, encoding_of(op.result.type)
    readers = [each for each in users(result) if each.name not in SIZE_QUERIES]
    if not (encoding and encoding.has_compressed_rows and len(readers) == 1):
        return
    (reader,) = readers
    is_next = reader.name.startswith("linalg.") and len(reader.results) == 1
    if not is_next or reader.block != op.block or not Formula.of(op).reductions:
        return
    kernel = Formula.of(reader)
    number = list(reader.operands).index(result)
    if kernel.equations or number == len(kernel.inputs):
        return
    algebra = Algebra(kernel)
    is_blocked = _has_blocks(kernel.output.value)
    plan = (plan_in_blocks if is_blocked else Plan.of)(kernel, algebra, reassociate)
    if not plan or number not in plan.operands or conflict_of(plan, number):
        return
    if takes_any_order(plan, number):
        rows, columns, *blocks = encoding.levels
        levels = rows, replace(columns, ordered=False), *blocks
        result.set_type(with_format(result.type, replace(encoding, levels=levels)))
        op.operands[len(op.operands) - 1] = empty(result.type, shape_of(list(op.operands)[-1]))


def _before_conversion(value: Value) -> Value:
    """The same entries in blocks, if that is where they come from."""
    op = defining_op(value, _CONVERT)
    source = op.operands[0] if op and is_sparse(value.type) else value
    is_same = _has_blocks(source) and with_format(source.type, None) == with_format(
        value.type, None
    )
    return source if is_same else value


def _has_blocks(value: Value) -> bool:
    encoding = encoding_of(value.type)
    last = encoding.levels[-1] if encoding else None
    return bool(last and last.is_full and last.axis and last.axis.within_block)


def _result_in_blocks(kernel: Formula) -> ir.Type | None:
    """A dimension gets the blocks of an operand. None if the result's format cannot have them."""
    output = kernel.output
    assert output.encoding is not None
    if _has_blocks(output.value):
        return output.value.type
    sizes = {
        variable.dimension: variable.block
        for each in kernel.sparse_inputs.values()
        for variable in each.variables
    }
    if any(each.block > 1 for each in output.variables) or output.levels[-1].is_full:
        return None
    outer = [
        Axis(output.dimensions.index(each.dimension), sizes.get(each.dimension, 1))
        for each in output.variables
    ]
    inner = [replace(each, within_block=True) for each in outer if each.block > 1]
    if not inner or any(level.is_full for level in output.levels[1:]):
        return None
    are_dense = [*(level.is_full for level in output.levels), *[True] * len(inner)]
    levels = nested_levels([*outer, *inner], are_dense)
    return with_format(output.value.type, replace(output.encoding, levels=levels))
