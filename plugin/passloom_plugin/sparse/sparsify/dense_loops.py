"""Gives the linalg ops that have no sparse operand the same loops, and so the same schedule."""

from mlir import ir

from passloom_plugin.core.options import option
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.patterns import ERASE, Rewrite, apply_once, pattern
from passloom_plugin.core.traversal import body_of, defining_op, ops_in, ops_of
from passloom_plugin.sparse.sparsify.dense_result import emit_on_buffers
from passloom_plugin.sparse.sparsify.kernel import (
    SEMIRING_OPS,
    Formula,
    UnsupportedError,
    linalg_names,
)
from passloom_plugin.sparse.sparsify.sparsify import GPU_HELP, REASSOCIATE_HELP


class DenseLoops(Pass, name="loom-dense-loops"):
    """Turn linalg ops and copies on buffers into loops that are marked for threads and vectors.

    It runs after bufferization, so that an update can stay in place. Ops with several results, or
    with effects in their body, are left for `convert-linalg-to-loops`.
    """

    reassociate: bool = option(True, REASSOCIATE_HELP)
    gpu: bool = option(False, GPU_HELP)

    def run(self, root: ir.Operation) -> None:
        linalg = pattern(*linalg_names(root))(expand_linalg).given(self.reassociate, self.gpu)
        apply_once(root, [linalg, expand_copy.given(self.gpu)])


def expand_linalg(op: ir.OpView, reassociate: bool, for_gpu: bool) -> Rewrite:
    if any(isinstance(operand.type, ir.RankedTensorType) for operand in op.operands):
        return None
    try:
        kernel = Formula.of(op)
    except UnsupportedError:
        return None
    has_one_result = len(ops_of(body_of(op))[-1].operands) == 1
    has_sizes = len(kernel.loops) == kernel.output.subscripts.n_dims
    is_flat = all(each.name in SEMIRING_OPS or not len(each.regions) for each in ops_in(op)[1:])
    if not (has_one_result and has_sizes and is_flat) or kernel.equations:
        return None
    emit_on_buffers(kernel, reassociate, for_gpu)
    return ERASE


@pattern("memref.copy")
def expand_copy(op: ir.OpView, for_gpu: bool) -> Rewrite:
    """On the CPU only into a new buffer: any other might overlap the source."""
    source, target = op.operands
    is_ranked = all(isinstance(each.type, ir.MemRefType) for each in op.operands)
    if not is_ranked or not (for_gpu or defining_op(target, "memref.alloc")):
        return None
    emit_on_buffers(Formula.copying(op, source, target), reassociate=False)
    return ERASE
