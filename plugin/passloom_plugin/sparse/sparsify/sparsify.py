"""The pass that replaces linalg ops on sparse tensors, or hands them to upstream."""

from mlir import ir

from passloom_plugin.core.building import Value, is_zero
from passloom_plugin.core.diagnostics import PassError, remark
from passloom_plugin.core.options import option
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.patterns import MODIFIED, Rewrite, apply_once, pattern
from passloom_plugin.core.traversal import clone, defining_op, ops_in
from passloom_plugin.sparse.assembly import copy_of
from passloom_plugin.sparse.sparsify.dense import keep_readable
from passloom_plugin.sparse.sparsify.emitter import Emitter
from passloom_plugin.sparse.sparsify.kernel import Kernel, UnsupportedError
from passloom_plugin.sparse.sparsify.plan import Plan
from passloom_plugin.sparse.types import is_sparse

FALLBACK_HELP = "Leave an unsupported op to upstream's sparsifier; if false, it is an error"
REASSOCIATE_HELP = "Allow floating-point reductions to be regrouped and fused with products"


class Sparsify(Pass, name="loom-sparsify"):
    """Turn linalg ops with sparse operands and a dense result into sparse iteration.

    The loops follow the operands' storage order and skip the entries that cannot change the
    result. Each loop is marked with what the schedule may assume about it.
    """

    fallback: bool = option(True, FALLBACK_HELP)
    reassociate: bool = option(True, REASSOCIATE_HELP)

    def run(self, root: ir.Operation) -> None:
        names = {op.name for op in ops_in(root) if op.name.startswith("linalg.")}
        apply_once(root, [pattern(*names)(sparsify_op).given(self)])


def sparsify_op(op: ir.OpView, options: Sparsify) -> Rewrite:
    if not any(is_sparse(operand.type) for operand in op.operands):
        return None
    try:
        plan = Plan(Kernel.of(op), options.reassociate)
    except UnsupportedError as reason:
        # Upstream aborts on several results.
        if not options.fallback or len(op.results) > 1:
            raise PassError(op, f"cannot sparsify '{op.operation.name}': {reason}") from None
        remark(op, f"'{op.operation.name}' goes to upstream's sparsifier: {reason}")
        for operand in op.operands:
            keep_readable(operand)
        for number in range(len(op.operands) - len(op.results), len(op.operands)):
            op.operands[number] = _private_copy(op.operands[number])
        return MODIFIED
    return Emitter(plan).emit()


def _private_copy(output: Value) -> Value:
    """Upstream's loops write to an output in place, whoever else can see it."""
    if is_sparse(output.type):
        zeros = defining_op(output, "linalg.fill")
        blank = zeros.operands[1] if zeros is not None and is_zero(zeros.operands[0]) else output
        if empty := defining_op(blank, "tensor.empty", "bufferization.alloc_tensor"):
            return clone(empty, {}).result
    return copy_of(output)
