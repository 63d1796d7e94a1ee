"""Lowers `sparse_tensor.convert` and the reshapes of sparse tensors, as copies."""

from collections.abc import Callable

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, allocate, create, element_type, emit, literal_of
from passloom_plugin.core.control import for_each
from passloom_plugin.core.patterns import Rewrite, pattern
from passloom_plugin.core.traversal import AnyOp, attributes_of, defining_op
from passloom_plugin.formats.assembly import assemble, buffers_of, level_sizes, require_width
from passloom_plugin.formats.inversion import misinverted_axes
from passloom_plugin.formats.layout import Field, layout_of
from passloom_plugin.formats.types import encoding_of, is_sparse, with_format
from passloom_plugin.sparse.sparsify.kernel import (
    Operand,
    UnsupportedError,
    check_can_be_built,
    check_can_be_walked,
)
from passloom_plugin.sparse.sparsify.reshaping import RESHAPES, reshaped
from passloom_plugin.sparse.sparsify.stages import Stages

CONVERT = "sparse_tensor.convert"


@pattern(CONVERT)
def lower_convert(op: ir.OpView, stages: Callable[[AnyOp], Stages]) -> Rewrite:
    """Upstream's codegen keeps what it does well: listed entries, and casts of values."""
    source, result = op.operands[0], ir.RankedTensorType(op.result.type)
    if not _is_supported(op):
        return _with_new_widths(source, result)
    if _is_listed(source) and not misinverted_axes(encoding_of(result)):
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


def _is_listed(tensor: Value) -> bool:
    """Whether it is a constant such as `sparse<...>`, which may be too large to make dense."""
    op = defining_op(tensor, "arith.constant")
    return op is not None and not isinstance(literal_of(op), ir.DenseElementsAttr | None)


def _with_new_widths(source: Value, result: ir.RankedTensorType) -> Value | None:
    """Where no level changes. Upstream would cut the indices, or extend their sign."""
    old, new = encoding_of(source.type), encoding_of(result)
    if not old or not new or old == new or old.levels != new.levels:
        return None
    if not old.axes or old.batch_rank or old.is_slice or new.is_slice:
        return None
    buffers = list(map(_copy_for, layout_of(new).fields, buffers_of(source)))
    moved = assemble(with_format(source.type, new), level_sizes(source), buffers)
    return moved if moved.type == result else emit(CONVERT, moved, to=result)


def _copy_for(field: Field, buffer: Value) -> Value:
    size, width = ix.size_of(buffer, 0), field.width
    if width is None:
        values = allocate([size], element_type(buffer))
        create("memref.copy", [buffer, values])
        return values
    indices = allocate([size], ix.of_width(width))

    def move(at: Value) -> None:
        index = ix.load(buffer, [at])
        require_width(index, width, field.kind.value)
        ix.store(index, indices, [at])

    for_each(0, size, move)
    return indices


def _with_dense_result(op: AnyOp) -> Value:
    return emit(
        op.operation.name, *op.operands, to=with_format(op.result.type, None), **attributes_of(op)
    )
