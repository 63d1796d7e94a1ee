"""Rewrites the slices of dense tensors that bufferization would get wrong."""

import itertools
from collections.abc import Sequence

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, emit, segments
from passloom_plugin.core.indices import Index
from passloom_plugin.core.memrefs import tensor_copy
from passloom_plugin.core.patterns import Rewrite, apply_once, pattern
from passloom_plugin.core.traversal import attributes_of

_WINDOW = ("offsets", "sizes", "strides")
_Window = dict[str, Sequence[Index]]


def prepare_slices(root: ir.Operation) -> None:
    apply_once(root, [drop_idle_strides])
    apply_once(root, [copy_repeats, hide_slice_offset])


@pattern("tensor.extract_slice", "tensor.insert_slice")
def drop_idle_strides(op: ir.OpView) -> Rewrite:
    """Upstream aborts when it folds the strides of a view that drops one of two sizes of 1."""
    window = _window_of(op)
    if window["sizes"].count(1) < 2:
        return None
    steps = zip(window["sizes"], window["strides"], strict=True)
    return _with_window(op, window | {"strides": [1 if n == 1 else step for n, step in steps]})


@pattern("tensor.extract_slice")
def copy_repeats(op: ir.OpView) -> Rewrite:
    """With a stride of 0, a write to one element of the view would change others."""
    window = _window_of(op)
    steps = zip(window["sizes"], window["strides"], strict=True)
    if all(ix.known(stride) or ix.known(size) == 1 for size, stride in steps):
        return None
    return tensor_copy(_with_window(op, window))


@pattern("tensor.extract_slice")
def hide_slice_offset(op: ir.OpView) -> Rewrite:
    """A view at offset 0 would be cast to a plain buffer, even with gaps between its rows."""
    window = _window_of(op)
    if ir.ShapedType(op.result.type).rank < 2 or any(each != 0 for each in window["offsets"]):
        return None
    return _with_window(op, window | {"offsets": ix.values(window["offsets"])})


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
