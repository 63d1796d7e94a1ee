"""Transposes, broadcasts, and takes diagonals."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from passloom.array.graph.errors import ShapeError
from passloom.array.graph.formats import has_room_for, layout, renamed
from passloom.array.graph.nodes import (
    BOOL,
    INDEX,
    Map,
    Node,
    Pattern,
    Position,
    Reduce,
    Reindex,
    Shape,
    Size,
    Sparsity,
)
from passloom.array.graph.numbers import constant
from passloom_plugin.formats.encoding import Encoding


def reindex(node: Node, axes: Sequence[int | None], shape: Shape) -> Node:
    """Axis n of `node` runs along `axes[n]` of the result, or is dropped if that is None."""
    if isinstance(node, Reindex):
        return reindex(node.operands[0], [n if n is None else axes[n] for n in node.axes], shape)
    if list(axes) == list(range(len(shape))):
        return node
    if node.sparsity and (None in axes or len(set(axes)) < len(axes)):
        return _reindex_entries(node, axes, shape)
    sparsity = node.sparsity and _reindexed(node, [n for n in axes if n is not None], shape)
    return Reindex(
        shape=shape, dtype=node.dtype, operands=(node,), axes=tuple(axes), sparsity=sparsity
    )


def transpose(node: Node, order: Sequence[int]) -> Node:
    axes = [list(order).index(axis) for axis in range(node.ndim)]
    return reindex(node, axes, tuple(node.shape[axis] for axis in order))


def common_shape(nodes: Sequence[Node]) -> Shape:
    rank = max(each.ndim for each in nodes)
    padded = [(1,) * (rank - each.ndim) + each.shape for each in nodes]
    shape = []
    for sizes in zip(*padded, strict=True):
        if len(others := set(sizes) - {1}) > 1:
            listed = " and ".join(str(each.shape) for each in nodes if each.shape)
            raise ShapeError(f"the shapes {listed} cannot be broadcast together")
        fitting = (size for size in sizes if size in others or not others)
        shape.append(max(fitting, key=lambda size: isinstance(size, Size)))
    return tuple(shape)


def broadcast(node: Node, shape: Shape) -> Node:
    added = len(shape) - node.ndim
    if added < 0 or any(a not in (1, b) for a, b in zip(node.shape, shape[added:], strict=True)):
        raise ShapeError(f"the shape {node.shape} cannot be broadcast to {shape}")
    axes = [n if size == shape[n] else None for n, size in enumerate(node.shape, added)]
    return reindex(node, axes, shape)


def position(shape: Shape, axis: int) -> Node:
    return Position(shape=shape, dtype=INDEX, axis=axis)


def refill(node: Node, fill: Node) -> Node:
    """The same entries, but an absent one stands for `fill`."""
    assert node.sparsity is not None
    if fill is node.fill:
        return node
    return restored(node, replace(node.sparsity, fill=fill, pattern=node.pattern))


def restored(node: Node, sparsity: Sparsity | None) -> Node:
    """The same values in another format. With no `sparsity`, it is dense."""
    gates = (0,) if sparsity and node.sparsity else ()
    return Map(
        shape=node.shape,
        dtype=node.dtype,
        operands=(node,),
        op="same",
        gates=gates,
        sparsity=sparsity,
    )


def keep(node: Node, condition: Node) -> Node:
    """Drops the entries of a sparse node at which `condition` fails."""
    assert node.sparsity is not None
    encoding = new_encoding(node.shape, node.sparsity.axes, [node], is_hybrid=False)
    return Map(
        shape=node.shape,
        dtype=node.dtype,
        operands=(node, condition),
        op="keep",
        gates=(0,),
        sparsity=replace(node.sparsity, encoding=encoding, pattern=None),
    )


def entries_of(node: Node) -> float:
    return (node.sparsity.density if node.sparsity else 1) * math.prod(map(float, node.shape))


def new_encoding(
    shape: Shape, axes: Sequence[int], models: Sequence[Node], *, is_hybrid: bool = True
) -> Encoding:
    """For a result that is sparse along `axes`, and along all others unless it `is_hybrid`.

    Its first level is dense if that is as affordable as the `models` that it is made from.
    """
    order = list(axes if is_hybrid else dict.fromkeys([*axes, *range(len(shape))]))
    rows = shape[order[0]]

    def affords_rows(model: Node) -> bool:
        top = model.sparsity.encoding.levels[0] if model.sparsity else None
        has_as_many = top and top.is_full and top.axis and model.shape[top.axis.dimension] >= rows
        # What is broadcast along an axis stores no more for that.
        repeated = [n for n in range(model.ndim) if model.sparsity and n not in model.sparsity.axes]
        copies = math.prod(float(model.shape[n]) for n in repeated)
        return bool(has_as_many) or has_room_for(rows, entries_of(model) / max(copies, 1))

    return layout(shape, order, any(map(affords_rows, models)))


def _reindexed(node: Node, axes: list[int], shape: Shape) -> Sparsity:
    assert node.sparsity is not None
    if len(shape) == node.ndim:
        encoding = renamed(node.sparsity.encoding, axes)
    else:
        encoding = new_encoding(shape, [axes[each] for each in node.sparsity.axes], [node])
    source, along = node.pattern
    pattern = Pattern(source, tuple(axes[each] for each in along))
    return replace(node.sparsity, encoding=encoding, pattern=pattern)


def _reindex_entries(node: Node, axes: Sequence[int | None], shape: Shape) -> Node:
    """Each level needs a loop of its own. So an axis goes by a sum, which has one term at most."""
    assert node.sparsity is not None
    kept = [n for n, axis in enumerate(axes) if axis is not None and axes.index(axis) == n]
    if not any(axes[each] is not None for each in node.sparsity.axes):
        return reindex(restored(node, None), axes, shape)
    zero = constant(0, node.dtype)
    terms = node if getattr(node.fill, "value", None) == 0 else refill(node, zero)
    for twin, axis in enumerate(axes):
        if axis is not None and twin not in kept:
            indices = position(node.shape, twin), position(node.shape, axes.index(axis))
            terms = keep(terms, Map(shape=node.shape, dtype=BOOL, operands=indices, op="equal"))
    gone = tuple(n for n in range(node.ndim) if n not in kept)
    sizes = tuple(node.shape[n] for n in kept)
    sparse = (axes.index(axes[n]) for n in node.sparsity.axes if axes[n] is not None)
    encoding = new_encoding(sizes, list(dict.fromkeys(map(kept.index, sparse))), [node])
    density = float(np.minimum(entries_of(node) / max(math.prod(map(float, sizes)), 1), 1))
    summed = Reduce(
        shape=sizes,
        dtype=node.dtype,
        operands=(terms,),
        op="add",
        axes=gone,
        sparsity=Sparsity(encoding, zero, density),
    )
    is_zero = getattr(node.fill, "value", None) == 0
    return reindex(summed if is_zero else refill(summed, node.fill), [axes[n] for n in kept], shape)
