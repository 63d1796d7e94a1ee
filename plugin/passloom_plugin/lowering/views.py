"""Prepares the tensor-buffer boundaries that upstream's sparse passes leave for bufferization."""

from mlir import ir

from passloom_plugin.core.passes import Pass
from passloom_plugin.core.patterns import MODIFIED, Rewrite, apply_once, pattern
from passloom_plugin.core.traversal import users

_READERS = ("memref.load", "memref.dim", "vector.load", "vector.maskedload", "vector.gather")


class MarkViews(Pass, name="loom-mark-views"):
    """Mark `to_tensor` as `restrict`, and `to_buffer` as `read_only` where it is only read.

    Upstream's sparse passes emit both ops bare. One-shot bufferization rejects the first, and
    would copy the tensor for the second.
    """

    def run(self, root: ir.Operation) -> None:
        apply_once(root, [mark_restrict, mark_read_only])


@pattern("bufferization.to_tensor")
def mark_restrict(op: ir.OpView) -> Rewrite:
    op.attributes["restrict"] = ir.UnitAttr.get()
    return MODIFIED


@pattern("bufferization.to_buffer")
def mark_read_only(op: ir.OpView) -> Rewrite:
    if not all(user.name in _READERS for user in users(op.result)):
        return None
    op.attributes["read_only"] = ir.UnitAttr.get()
    return MODIFIED
