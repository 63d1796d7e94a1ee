"""Products, diagonals and traces."""

from typing import Any

import numpy as np

from passloom.array.functions.reductions import sum_of
from passloom.array.functions.registry import axes_of, on_nodes
from passloom.array.functions.shapes import ravel
from passloom.array.graph import axes as ax
from passloom.array.graph import reductions, wholes
from passloom.array.graph.errors import ShapeError
from passloom.array.graph.maps import apply, promoted
from passloom.array.graph.nodes import BOOL, INDEX, Node
from passloom.array.graph.numbers import constant


def matmul(a: Node, b: Node) -> Node:
    if not a.ndim or not b.ndim or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise ShapeError(f"the shapes {a.shape} and {b.shape} cannot be multiplied by @")
    batch = ax.common_shape([Node(shape=each.shape[:-2], dtype=BOOL) for each in (a, b)])
    rows, columns = "i" * (a.ndim > 1), "k" * (b.ndim > 1)
    if batch:
        a, b = (ax.broadcast(n, (*batch, *n.shape[-2:])) for n in (a, b))
    leading = range(len(batch))
    labels = [*leading, *rows, "j"], [*leading, "j", *columns]
    return reductions.contract([a, b], labels, [*leading, *rows, *columns], promoted(a, b))


@on_nodes(np.tensordot, arrays=2)
def _tensordot(a: Node, b: Node, axes: Any = 2) -> Node:
    pairs = axes if isinstance(axes, tuple) else (tuple(range(-axes, 0)), tuple(range(axes)))
    left, right = axes_of(pairs[0], a.ndim), axes_of(pairs[1], b.ndim)
    if [a.shape[axis] for axis in left] != [b.shape[axis] for axis in right]:
        raise ShapeError(f"the shapes {a.shape} and {b.shape} differ along the axes {pairs}")
    first = list(range(a.ndim))
    second = [left[right.index(n)] if n in right else a.ndim + n for n in range(b.ndim)]
    output = [label for label in (*first, *second) if label not in left]
    return reductions.contract([a, b], [first, second], output, np.result_type(a.dtype, b.dtype))


@on_nodes(np.dot, arrays=2)
def _dot(a: Node, b: Node) -> Node:
    return _tensordot(a, b, (-1, -min(b.ndim, 2)) if a.ndim and b.ndim else 0)


@on_nodes(np.inner, arrays=2)
def _inner(a: Node, b: Node) -> Node:
    return _tensordot(a, b, (-1, -1) if a.ndim and b.ndim else 0)


@on_nodes(np.vdot, arrays=2)
def _vdot(a: Node, b: Node) -> Node:
    a, b = (a, b) if a.shape == b.shape else (ravel(a), ravel(b))
    return _tensordot(apply("conjugate", a) if a.dtype.kind == "c" else a, b, a.ndim)


@on_nodes(np.outer, arrays=2)
def _outer(a: Node, b: Node) -> Node:
    return _tensordot(ravel(a), ravel(b), 0)


@on_nodes(np.diagonal)
def _diagonal(a: Node, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Node:
    pair = axes_of((axis1, axis2), a.ndim)
    starts = max(-offset, 0), max(offset, 0)
    length = max(min(a.shape[axis] - start for axis, start in zip(pair, starts, strict=True)), 0)
    for axis, start in zip(pair, starts, strict=True):
        if length != a.shape[axis]:
            a = wholes.sliced(
                a, axis, constant(start * bool(length), INDEX, varies=True), length, 1
            )
    others = [axis for axis in range(a.ndim) if axis not in pair]
    axes = [len(others) if axis in pair else others.index(axis) for axis in range(a.ndim)]
    found = reductions.diagonal_of(a, axes, tuple(a.shape[axis] for axis in (*others, pair[0])))
    is_short = found.ndim == 1 and length <= reductions.LONGEST_DENSE
    return ax.restored(found, None) if found.sparsity and is_short else found


@on_nodes(np.trace)
def _trace(a: Node, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Node:
    return sum_of(_diagonal(a, offset, axis1, axis2), -1, dtype)
