"""Functions that move elements, or that only ask about an array."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from passloom.array import entries
from passloom.array.functions.registry import (
    FUNCTIONS,
    axes_of,
    frozen,
    on_arrays,
    on_nodes,
    one_axis,
    run,
)
from passloom.array.graph import axes as ax
from passloom.array.graph import wholes
from passloom.array.graph.errors import ShapeError, UnsupportedError
from passloom.array.graph.nodes import Node
from passloom.array.tracing import Traced, as_node
from passloom.storage.tensors import Tensor


@on_arrays(np.transpose)
def _transpose(a: Any, axes: Any = None) -> Any:
    order = axes_of(frozen(axes), a.ndim)[:: -1 if axes is None else 1]
    if len(order) != a.ndim:
        raise ShapeError(f"the axes {axes} do not order an array of {a.ndim} dimension(s)")
    if isinstance(a, Tensor) and not a._is_dense():
        return entries.transposed(a, order)
    return run(ax.transpose, [a], order)


@on_arrays(np.swapaxes)
def _swapaxes(a: Any, axis1: int, axis2: int) -> Any:
    first, second = one_axis(axis1, a.ndim), one_axis(axis2, a.ndim)
    return _transpose(a, [{first: second, second: first}.get(n, n) for n in range(a.ndim)])


@on_arrays(np.moveaxis)
def _moveaxis(a: Any, source: Any, destination: Any) -> Any:
    moved = dict(zip(axes_of(destination, a.ndim), axes_of(source, a.ndim), strict=True))
    others = (axis for axis in range(a.ndim) if axis not in moved.values())
    return _transpose(a, [moved[n] if n in moved else next(others) for n in range(a.ndim)])


@on_nodes(np.reshape)
def _reshape(a: Node, shape: Any, order: str = "C") -> Node:
    if order not in ("C", "F"):
        raise UnsupportedError(f'the order must be "C" or "F", not {order!r}')
    sizes = list(map(operator.index, shape if isinstance(shape, tuple) else [shape]))
    if sizes.count(-1) == 1 and (rest := -math.prod(sizes)) > 0:
        sizes[sizes.index(-1)] = math.prod(a.shape) // rest
    if min(sizes, default=0) < 0:
        raise ShapeError(f"the shape {a.shape} cannot be reshaped to {shape}")
    if order == "F":
        return _reversed(wholes.reshaped(_reversed(a), tuple(sizes[::-1])))
    return wholes.reshaped(a, tuple(sizes))


def _reversed(a: Node) -> Node:
    return ax.transpose(a, range(a.ndim)[::-1])


@on_nodes(np.ravel)
def ravel(a: Node, order: str = "C") -> Node:
    return _reshape(a, math.prod(a.shape), order)


@on_nodes(np.squeeze)
def squeeze(a: Node, axis: Any = None) -> Node:
    gone = [n for n in axes_of(axis, a.ndim) if axis is not None or a.shape[n] == 1]
    return wholes.reshaped(a, tuple(size for n, size in enumerate(a.shape) if n not in gone))


@on_nodes(np.expand_dims)
def expand_dims(a: Node, axis: Any) -> Node:
    rank = a.ndim + (len(axis) if isinstance(axis, tuple) else 1)
    kept = [n for n in range(rank) if n not in axes_of(axis, rank)]
    return ax.reindex(
        a, kept, tuple(a.shape[kept.index(n)] if n in kept else 1 for n in range(rank))
    )


@on_nodes(np.broadcast_to)
def _broadcast_to(array: Node, shape: Any) -> Node:
    return ax.broadcast(array, shape if isinstance(shape, tuple) else (shape,))


def _joined(*nodes: Node, axis: int | None, is_new: bool = False) -> Node:
    if axis is None:
        nodes, axis = tuple(map(ravel, nodes)), 0
    elif is_new:
        nodes = tuple(expand_dims(each, axis) for each in nodes)
    return wholes.concatenated(nodes, one_axis(axis, nodes[0].ndim))


@on_arrays(np.concatenate)
def _concatenate(arrays: Sequence[Any], axis: int | None = 0) -> Any:
    return run(_joined, arrays, axis=axis)


@on_arrays(np.stack)
def _stack(arrays: Sequence[Any], axis: int = 0) -> Any:
    return run(_joined, arrays, axis=axis, is_new=True)


@on_arrays(np.vstack)
def _vstack(arrays: Sequence[Any]) -> Any:
    return _concatenate(
        [each if np.ndim(each) > 1 else np.reshape(each, (1, -1)) for each in arrays]
    )


@on_arrays(np.hstack)
def _hstack(arrays: Sequence[Any]) -> Any:
    return _concatenate(arrays, int(np.ndim(arrays[0]) > 1))


@on_arrays(np.take)
def _take(a: Any, indices: Any, axis: int | None = None) -> Any:
    a, axis = (np.ravel(a), 0) if axis is None else (a, one_axis(axis, np.ndim(a)))
    if not isinstance(a, Traced | Tensor):
        a = Traced(as_node(a))
    return a[(*[slice(None)] * axis, indices)]


@on_arrays(np.copy)
def _copy(a: Any, **_: Any) -> Any:
    if isinstance(a, Traced):
        return Traced(a.node)
    return a[...] if a._is_writable else a


@on_arrays(np.nonzero)
def _nonzero(a: Any) -> Any:
    if isinstance(a, Traced) or a.fill_value != 0:
        raise UnsupportedError("nonzero needs a fill value of zero, and does not work inside jit")
    coordinates, values = a._entries()
    found = np.unique(np.array(coordinates, np.intp)[:, values != 0], axis=1)
    return tuple(found)


@on_arrays(np.result_type)
def _result_type(*arrays: Any) -> Any:
    return np.result_type(*(n.dtype if isinstance(n, Traced | Tensor) else n for n in arrays))


@on_arrays(np.size)
def _size(a: Any, axis: int | None = None) -> Any:
    return a.size if axis is None else a.shape[axis]


FUNCTIONS |= {
    np.shape: lambda a: a.shape,
    np.ndim: lambda a: a.ndim,
    np.iscomplexobj: lambda a: a.dtype.kind == "c",
    np.isrealobj: lambda a: a.dtype.kind != "c",
}
