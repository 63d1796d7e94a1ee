"""Prepares the boundaries between tensors and buffers for bufferization."""

import itertools
from collections.abc import Sequence

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, emit, segments
from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.core.indices import Index
from passloom_plugin.core.memrefs import at_any_offset, cast_buffer, has_no_gaps, strides_of
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.patterns import MODIFIED, Rewrite, apply_once, pattern
from passloom_plugin.core.traversal import attributes_of, function_type, is_public, ops_in, users
from passloom_plugin.lowering.handover import copy_unowned_results

_READERS = ("memref.load", "memref.dim", "vector.load", "vector.maskedload", "vector.gather")
_WINDOW = ("offsets", "sizes", "strides")
_Window = dict[str, Sequence[Index]]


class MarkViews(Pass, name="loom-mark-views"):
    """Mark `to_tensor` as `restrict`, and `to_buffer` as `read_only` where it is only read.

    A program may have both ops bare. One-shot bufferization rejects the first, and
    would copy the tensor for the second. A public function's tensor arguments become read-only too.

    A view that may have gaps between its rows gets a dynamic offset. Where a plain buffer is
    needed, bufferization then copies it; at offset 0 it would only cast it, and misplace the rows.
    Where a loop or a callee hands on a constant, a view of a buffer, or one tensor twice, it hands
    on a copy, as bufferization would let later ops overwrite the original.
    """

    def run(self, root: ir.Operation) -> None:
        for op in ops_in(root, "func.func"):
            if op != root and op.parent != root and _passes_tensors(op):
                raise PassError(op, "a function on tensors cannot be in a nested module")
        apply_once(root, [mark_restrict, mark_read_only, protect_arguments, drop_idle_strides])
        apply_once(root, [hide_slice_offset, hide_buffer_offset])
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


@pattern("tensor.extract_slice", "tensor.insert_slice")
def drop_idle_strides(op: ir.OpView) -> Rewrite:
    """Upstream aborts when it folds the strides of a view that drops one of two sizes of 1."""
    window = _window_of(op)
    if window["sizes"].count(1) < 2:
        return None
    steps = zip(window["sizes"], window["strides"], strict=True)
    return _with_window(op, window | {"strides": [1 if n == 1 else step for n, step in steps]})


@pattern("tensor.extract_slice")
def hide_slice_offset(op: ir.OpView) -> Rewrite:
    window = _window_of(op)
    if ir.ShapedType(op.result.type).rank < 2 or any(each != 0 for each in window["offsets"]):
        return None
    return _with_window(op, window | {"offsets": ix.values(window["offsets"])})


@pattern("bufferization.to_tensor")
def hide_buffer_offset(op: ir.OpView) -> Rewrite:
    of = op.operands[0].type
    if not isinstance(of, ir.MemRefType) or has_no_gaps(of) or not (strides := strides_of(of)):
        return None
    op.operands[0] = cast_buffer(op.operands[0], at_any_offset(of, strides))
    return MODIFIED


def _window_of(op: ir.OpView) -> _Window:
    dynamic = iter(list(op.operands)[len(_tensors_of(op)) :])
    return {name: ix.mixed(op, f"static_{name}", dynamic) for name in _WINDOW}


def _with_window(op: ir.OpView, window: _Window) -> Value:
    tensors, attributes = _tensors_of(op), attributes_of(op)
    unknown = ir.ShapedType.get_dynamic_size()
    dynamic = [[each for each in window[name] if not isinstance(each, int)] for name in _WINDOW]
    for name, numbers in window.items():
        static = [each if isinstance(each, int) else unknown for each in numbers]
        attributes[f"static_{name}"] = ir.DenseI64ArrayAttr.get(static)
    attributes["operandSegmentSizes"] = segments(*[1] * len(tensors), *map(len, dynamic))
    operands = itertools.chain(tensors, *dynamic)
    return emit(op.operation.name, *operands, to=op.result.type, **attributes)


def _tensors_of(op: ir.OpView) -> list[Value]:
    return [each for each in op.operands if isinstance(each.type, ir.RankedTensorType)]


def _entries(attributes: ir.DictAttr) -> dict[str, ir.Attribute]:
    return {attributes[at].name: attributes[at].attr for at in range(len(attributes))}
