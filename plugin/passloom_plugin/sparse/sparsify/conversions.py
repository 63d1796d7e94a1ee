"""Lowers `sparse_tensor.convert` and the reshapes of sparse tensors, as copies."""

from collections.abc import Callable

from mlir import ir

from passloom_plugin.core.building import Value, element_type, emit
from passloom_plugin.core.patterns import Rewrite, pattern
from passloom_plugin.core.traversal import AnyOp, attributes_of, defining_op
from passloom_plugin.sparse.inversion import misinverted_axes
from passloom_plugin.sparse.sparsify.kernel import (
    Operand,
    UnsupportedError,
    check_can_be_built,
    check_can_be_walked,
)
from passloom_plugin.sparse.sparsify.reshaping import RESHAPES, reshaped
from passloom_plugin.sparse.sparsify.stages import Stages
from passloom_plugin.sparse.types import encoding_of, is_sparse

CONVERT = "sparse_tensor.convert"


@pattern(CONVERT)
def lower_convert(op: ir.OpView, stages: Callable[[AnyOp], Stages]) -> Rewrite:
    """Upstream's codegen keeps what it does well: a constant's entries, and casts of values."""
    source, result = op.operands[0], ir.RankedTensorType(op.result.type)
    is_constant = defining_op(source, "arith.constant")
    if (is_constant and not misinverted_axes(encoding_of(result))) or not _is_supported(op):
        return None
    if element_type(source) == result.element_type:
        return stages(op).convert(op, source, result)
    if not is_sparse(result) or encoding_of(source.type) == encoding_of(result):
        return None
    uncast = ir.RankedTensorType.get(result.shape, element_type(source), result.encoding)
    return emit(CONVERT, stages(op).convert(op, source, uncast), to=result)


@pattern(*RESHAPES)
def lower_reshape(op: ir.OpView, stages: Callable[[AnyOp], Stages]) -> Rewrite:
    if not _is_supported(op):
        return None
    moved = reshaped(op) if is_sparse(op.operands[0].type) else _with_dense_result(op)
    return stages(op).convert(op, moved, op.result.type)


def _is_supported(op: AnyOp) -> bool:
    tensors = op.operands[0], op.result
    if not all(isinstance(each.type, ir.RankedTensorType) and each.type.rank for each in tensors):
        return False
    try:
        for tensor in tensors:
            check_can_be_walked(Operand.whole(tensor))
        check_can_be_built(encoding_of(op.result.type))
    except UnsupportedError:
        return False
    return any(is_sparse(each.type) for each in tensors)


def _with_dense_result(op: AnyOp) -> Value:
    dense = ir.RankedTensorType.get(ir.ShapedType(op.result.type).shape, element_type(op.result))
    return emit(op.operation.name, *op.operands, to=dense, **attributes_of(op))
