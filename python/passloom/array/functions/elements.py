"""Element-wise functions that are no ufuncs."""

from typing import Any

import numpy as np

from passloom.array.functions.registry import on_arrays, on_nodes, run, strong
from passloom.array.graph import axes as ax
from passloom.array.graph.errors import ShapeError, UnsupportedError
from passloom.array.graph.maps import apply, cast, where
from passloom.array.graph.nodes import Node
from passloom.array.graph.numbers import constant, is_zero


@on_arrays(np.where)
def _choose(*arrays: Any) -> Any:
    if len(arrays) != 3:
        raise UnsupportedError("numpy.where is supported with three arguments; see tocoo()")
    return run(where, arrays)


@on_arrays(np.clip)
def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    for limit, bounds in (np.maximum, (a_min, min)), (np.minimum, (a_max, max)):
        for bound in bounds:
            a = a if bound is None else limit(a, bound)
    return a


@on_nodes(np.real)
def _real(val: Node) -> Node:
    return apply("real", val)


@on_nodes(np.imag)
def _imag(val: Node) -> Node:
    return apply("imag", val)


def _triangle(comparison: str, m: Node, k: int) -> Node:
    if m.ndim < 2:
        raise ShapeError(f"an array of shape {m.shape} has no triangles")
    rows, columns = (ax.position(m.shape, axis) for axis in (m.ndim - 2, m.ndim - 1))
    is_inside = apply(comparison, columns, apply("add", rows, k))
    if m.sparsity and not is_zero(m.fill):
        raise UnsupportedError("tril and triu need a fill value of zero")
    return ax.keep(m, is_inside) if m.sparsity else where(is_inside, m, constant(0, m.dtype))


@on_nodes(np.tril)
def _tril(m: Node, k: int = 0) -> Node:
    return _triangle("less_equal", m, k)


@on_nodes(np.triu)
def _triu(m: Node, k: int = 0) -> Node:
    return _triangle("greater_equal", m, k)


@on_nodes(np.full_like, arrays=2)
def _full_like(a: Node, fill_value: Node, dtype: Any = None) -> Node:
    fill = strong(cast(fill_value, a.dtype if dtype is None else np.dtype(dtype)))
    if not a.sparsity or fill.shape:
        return ax.broadcast(fill, a.shape)
    return ax.refill(ax.keep(cast(a, fill.dtype), constant(False)), fill)


@on_nodes(np.zeros_like, np.empty_like)
def _zeros_like(a: Node, dtype: Any = None) -> Node:
    return _full_like(a, constant(0), dtype)


@on_nodes(np.ones_like)
def _ones_like(a: Node, dtype: Any = None) -> Node:
    return _full_like(a, constant(1), dtype)
