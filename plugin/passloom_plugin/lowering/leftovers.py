"""Lowers the ops on sparse tensors that `loom-sparsify` has declined, or that came after it."""

from mlir import ir
from mlir.passmanager import PassManager

from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.core.options import option
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.traversal import ops_in
from passloom_plugin.dialects.requests import refuse_requests
from passloom_plugin.formats.encoding import Axis
from passloom_plugin.formats.types import encoding_of, is_sparse
from passloom_plugin.sparse.iteration.ops import FOREACH
from passloom_plugin.sparse.sparsify.conversions import OPS_ON_ENTRIES
from passloom_plugin.sparse.sparsify.kernel import SEMIRING_OPS
from passloom_plugin.sparse.sparsify.sparsify import (
    FALLBACK_HELP,
    GPU_HELP,
    REASSOCIATE_HELP,
    Sparsify,
)

_UPSTREAM = (
    "builtin.module(func.func(linalg-generalize-named-ops),pre-sparsification-rewrite,"
    "sparse-reinterpret-map,sparsification{enable-runtime-library=false})"
)


class SparsifyLeftovers(Pass, name="loom-sparsify-leftovers", anchor="builtin.module"):
    """Run upstream's sparsifier if a linalg op on sparse tensors is left, and then ours again.

    Ours takes the conversions that upstream's adds, and the ops that a pass has added since its
    first run. Without any such op, nothing runs.
    """

    fallback: bool = option(True, FALLBACK_HELP)
    reassociate: bool = option(True, REASSOCIATE_HELP)
    gpu: bool = option(False, GPU_HELP)

    def run(self, root: ir.Operation) -> None:
        ops = ops_in(root)
        for op in ops:
            refuse_requests(op, "it comes too late, as loom-sparsify has already run")
        left = [op.name for op in ops if _is_left(op)]
        if self.fallback and any(name.startswith("linalg.") for name in left):
            for op in ops:
                _check_blocks(op)
            try:
                PassManager.parse(_UPSTREAM).run(root)
            except ir.MLIRError:  # type: ignore[attr-defined]
                raise PassError(root, "upstream's sparsifier has failed") from None
        if left:
            # Upstream leaves what it cannot sparsify in silence. It may have reordered the
            # operands so that we now can; if not, this gives the error.
            Sparsify(fallback=False, reassociate=self.reassociate, gpu=self.gpu).run(root)


def _is_left(op: ir.Operation) -> bool:
    name = op.name
    if name == FOREACH:
        return "order" in op.attributes or not is_sparse(op.operands[0].type)
    if name in SEMIRING_OPS or name in OPS_ON_ENTRIES or name.startswith("linalg."):
        types = [each.type for each in (*op.operands, *op.results)]
        return name.startswith("sparse_tensor.") or any(map(is_sparse, types))
    return False


def _check_blocks(op: ir.Operation) -> None:
    """Upstream's inverse of a level map lists the whole dimensions before the split ones."""
    if not op.name.startswith(("linalg.", "tensor.insert")):
        return
    for encoding in filter(None, (encoding_of(operand.type) for operand in op.operands)):
        axes = encoding.axes or ()
        whole = [axis.dimension for axis in axes if axis == Axis(axis.dimension)]
        order = whole + sorted({axis.dimension for axis in axes} - set(whole))
        if len(whole) < len(axes) and order != sorted(order):
            raise PassError(
                op,
                "upstream's sparsifier cannot take a format in which only some dimensions are "
                "split into blocks: go through another format with 'sparse_tensor.convert'",
            )
