"""Gives an op a result type that upstream lowers rightly, and converts that to the one wanted."""

from dataclasses import replace

from mlir import ir

from passloom_plugin.core.building import emit
from passloom_plugin.core.casts import change_type
from passloom_plugin.core.patterns import MODIFIED, Rewrite, pattern
from passloom_plugin.core.traversal import clone
from passloom_plugin.formats.encoding import Encoding
from passloom_plugin.formats.types import encoding_of, is_sparse, with_format
from passloom_plugin.sparse.sparsify.conversions import CONVERT


@pattern("arith.constant", "tensor.from_elements", "tensor.generate", "tensor.splat")
def make_dense_first(op: ir.OpView) -> Rewrite:
    """These make only dense tensors, but folding a reshape gives them its sparse type."""
    old = op.result.type
    if not is_sparse(old):
        return None
    dense = with_format(old, None)
    if op.operation.name == "arith.constant":  # Its elements can be retyped only as text.
        text = str(op.get_asm(use_local_scope=True)).replace(str(old), str(dense))
        return emit(CONVERT, clone(ir.Operation.parse(text), {}).result, to=old)
    change_type(op.result, dense, CONVERT)
    return MODIFIED


@pattern("sparse_tensor.new")
def read_wide_first(op: ir.OpView) -> Rewrite:
    """Upstream's reader cuts an index to its width."""
    encoding = encoding_of(op.result.type)
    if not encoding or not encoding.axes or not _is_narrower(encoding, 64):
        return None
    change_type(op.result, with_format(op.result.type, Encoding(encoding.levels)), CONVERT)
    return MODIFIED


@pattern("sparse_tensor.concatenate")
def join_plain_first(op: ir.OpView) -> Rewrite:
    """Upstream sorts only for an ordered result, and puts even dense levels into narrow indices."""
    encoding = encoding_of(op.result.type)
    if not encoding or not encoding.axes or len(encoding.groups) == 1:
        return None
    levels = tuple(replace(level, ordered=True) for level in encoding.levels)
    if levels == encoding.levels and not _is_narrower(encoding, 32):
        return None
    change_type(op.result, with_format(op.result.type, Encoding(levels)), CONVERT)
    return MODIFIED


def _is_narrower(encoding: Encoding, bits: int) -> bool:
    return 0 < encoding.position_width < bits or 0 < encoding.coordinate_width < bits
