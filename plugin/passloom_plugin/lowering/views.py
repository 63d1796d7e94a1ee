"""Prepares the boundaries between tensors and buffers for bufferization."""

import itertools

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import emit, segments
from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.patterns import MODIFIED, Rewrite, apply_once, pattern
from passloom_plugin.core.traversal import attributes_of, function_type, is_public, ops_in, users

_READERS = ("memref.load", "memref.dim", "vector.load", "vector.maskedload", "vector.gather")


class MarkViews(Pass, name="loom-mark-views"):
    """Mark `to_tensor` as `restrict`, and `to_buffer` as `read_only` where it is only read.

    A program may have both ops bare. One-shot bufferization rejects the first, and
    would copy the tensor for the second. A public function's tensor arguments become read-only too.
    """

    def run(self, root: ir.Operation) -> None:
        for op in ops_in(root, "func.func"):
            if op != root and op.parent != root and _passes_tensors(op):
                raise PassError(op, "a function on tensors cannot be in a nested module")
        apply_once(root, [mark_restrict, mark_read_only, protect_arguments, drop_idle_strides])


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


@pattern("tensor.extract_slice", "tensor.insert_slice")
def drop_idle_strides(op: ir.OpView) -> Rewrite:
    """Upstream aborts when it folds the strides of a view that drops one of two sizes of 1."""
    counts, operands = (
        list(ir.DenseI32ArrayAttr(op.attributes["operandSegmentSizes"])),
        list(op.operands),
    )
    sizes = list(ir.DenseI64ArrayAttr(op.attributes["static_sizes"]))
    if sizes.count(1) < 2:
        return None
    kept = operands[: len(operands) - counts[-1]]
    strides = ix.mixed(op, "static_strides", iter(operands[len(kept) :]))
    strides = [1 if size == 1 else stride for size, stride in zip(sizes, strides, strict=True)]
    dynamic = [each for each in strides if not isinstance(each, int)]
    static = [
        each if isinstance(each, int) else ir.ShapedType.get_dynamic_size() for each in strides
    ]
    attributes = attributes_of(op) | {
        "static_strides": ir.DenseI64ArrayAttr.get(static),
        "operandSegmentSizes": segments(*counts[:-1], len(dynamic)),
    }
    return emit(op.operation.name, *kept, *dynamic, to=op.result.type, **attributes)


def _entries(attributes: ir.DictAttr) -> dict[str, ir.Attribute]:
    return {attributes[at].name: attributes[at].attr for at in range(len(attributes))}
