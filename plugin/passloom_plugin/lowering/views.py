"""Prepares the tensor-buffer boundaries that upstream's sparse passes leave for bufferization."""

import itertools

from mlir import ir

from passloom_plugin.core.passes import Pass
from passloom_plugin.core.patterns import MODIFIED, Rewrite, apply_once, pattern
from passloom_plugin.core.traversal import function_type, is_public, users

_READERS = ("memref.load", "memref.dim", "vector.load", "vector.maskedload", "vector.gather")


class MarkViews(Pass, name="loom-mark-views"):
    """Mark `to_tensor` as `restrict`, and `to_buffer` as `read_only` where it is only read.

    Upstream's sparse passes emit both ops bare. One-shot bufferization rejects the first, and
    would copy the tensor for the second. A public function's tensor arguments become read-only too.
    """

    def run(self, root: ir.Operation) -> None:
        apply_once(root, [mark_restrict, mark_read_only, protect_arguments])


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


@pattern("func.func")
def protect_arguments(op: ir.OpView) -> Rewrite:
    """This cannot be done earlier: sparse codegen adds arguments, but moves no attributes."""
    if not is_public(op):
        return None
    is_tensor = [
        isinstance(of, ir.RankedTensorType | ir.UnrankedTensorType)
        for of in function_type(op).inputs
    ]
    if not any(is_tensor):
        return None
    existing = (
        list(ir.ArrayAttr(op.attributes["arg_attrs"])) if "arg_attrs" in op.attributes else []
    )
    attributes = [_entries(ir.DictAttr(entry)) for entry in existing]
    attributes += [{} for _ in is_tensor[len(attributes) :]]
    for entry in itertools.compress(attributes, is_tensor):
        entry["bufferization.writable"] = ir.BoolAttr.get(False)
    op.attributes["arg_attrs"] = ir.ArrayAttr.get([ir.DictAttr.get(each) for each in attributes])
    return MODIFIED


def _entries(attributes: ir.DictAttr) -> dict[str, ir.Attribute]:
    return {attributes[at].name: attributes[at].attr for at in range(len(attributes))}
