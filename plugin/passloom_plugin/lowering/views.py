"""Prepares the boundaries between tensors and buffers for bufferization."""

import itertools

from mlir import ir

from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.core.memrefs import at_any_offset, cast_buffer, has_no_gaps, strides_of
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.patterns import MODIFIED, Rewrite, apply_once, pattern
from passloom_plugin.core.traversal import function_type, is_public, ops_in, users
from passloom_plugin.lowering.handover import copy_unowned_results
from passloom_plugin.lowering.partial_results import keep_partial_results
from passloom_plugin.lowering.slices import prepare_slices

_READERS = ("memref.load", "memref.dim", "vector.load", "vector.maskedload", "vector.gather")


class MarkViews(Pass, name="loom-mark-views"):
    """Mark `to_tensor` as `restrict`, and `to_buffer` as `read_only` where it is only read.

    A program may have both ops bare. One-shot bufferization rejects the first, and
    would copy the tensor for the second. A public function's tensor arguments become read-only too.

    It also makes bufferization copy where that would share memory wrongly: a view with gaps that
    becomes a plain buffer, a slice whose stride may be 0, and a constant, a view of a buffer or a
    repeated tensor that a loop or a callee hands on. A linalg op keeps the elements of `outs` that
    it does not write.
    """

    def run(self, root: ir.Operation) -> None:
        for op in ops_in(root, "func.func"):
            if op != root and op.parent != root and _passes_tensors(op):
                raise PassError(op, "a function on tensors cannot be in a nested module")
        apply_once(root, [mark_restrict, mark_read_only, protect_arguments])
        apply_once(root, [hide_buffer_offset, keep_partial_results])
        prepare_slices(root)
        copy_unowned_results(root)


def _passes_tensors(function: ir.Operation) -> bool:
    of = function_type(function)
    return any(isinstance(each, ir.RankedTensorType) for each in (*of.inputs, *of.results))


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


@pattern("bufferization.to_tensor")
def hide_buffer_offset(op: ir.OpView) -> Rewrite:
    """For the reason that `hide_slice_offset` gives."""
    of = op.operands[0].type
    if not isinstance(of, ir.MemRefType) or has_no_gaps(of) or not (strides := strides_of(of)):
        return None
    op.operands[0] = cast_buffer(op.operands[0], at_any_offset(of, strides))
    return MODIFIED


def _entries(attributes: ir.DictAttr) -> dict[str, ir.Attribute]:
    return {attributes[at].name: attributes[at].attr for at in range(len(attributes))}
