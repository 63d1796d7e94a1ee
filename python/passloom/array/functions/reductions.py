"""Sums, extremes and norms."""

import math
import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from passloom.array.functions.registry import axes_of, on_nodes, strong
from passloom.array.functions.shapes import ravel, squeeze
from passloom.array.graph import axes as ax
from passloom.array.graph import reductions
from passloom.array.graph.errors import UnsupportedError
from passloom.array.graph.maps import apply, cast, masked, where
from passloom.array.graph.nodes import BOOL, INDEX, Node, Shape
from passloom.array.graph.numbers import constant


def _reduced(op: str, a: Node, axis: Any, keepdims: bool) -> Node:
    axes = sorted(axes_of(None if not a.ndim and axis in (0, -1) else axis, a.ndim))
    return _keeping(reductions.reduce(op, strong(a), axes), a.shape, axes, keepdims)


def _keeping(result: Node, shape: Shape, axes: Sequence[int], keepdims: bool) -> Node:
    if not keepdims:
        return result
    kept = [axis for axis in range(len(shape)) if axis not in axes]
    return ax.reindex(result, kept, tuple(1 if n in axes else size for n, size in enumerate(shape)))


def _for_sum(a: Node, dtype: Any) -> Node:
    return cast(a, np.zeros(0, a.dtype).sum(dtype=dtype).dtype)


@on_nodes(np.sum)
def sum_of(a: Node, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Node:
    return _reduced("add", _for_sum(a, dtype), axis, keepdims)


@on_nodes(np.prod)
def _prod(a: Node, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Node:
    return _reduced("multiply", _for_sum(a, dtype), axis, keepdims)


@on_nodes(np.mean)
def _mean(a: Node, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Node:
    result = np.ones(1, a.dtype).mean(dtype=dtype).dtype
    total = _reduced("add", cast(a, reductions.summing_dtype(result)), axis, keepdims)
    count = reductions.count_along(a.shape, axes_of(axis, a.ndim))
    return cast(apply("divide", total, replace(cast(count, np.dtype(float)), is_weak=True)), result)


@on_nodes(np.var)
def _var(a: Node, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Node:
    mean = _mean(a, axis, keepdims=True)
    mean = ax.restored(mean, None) if mean.sparsity else mean

    def deviation(node: Node) -> Node:
        return apply("square", apply("absolute", apply("subtract", node, mean)))

    count = reductions.count_along(a.shape, axes := axes_of(axis, a.ndim))
    squares = masked(a, deviation(a)) if a.sparsity else deviation(a)
    total = sum_of(squares, axes, float, keepdims=True)
    if a.sparsity:
        absent = apply(
            "subtract", count, sum_of(masked(a, constant(1, INDEX)), axes, keepdims=True)
        )
        rest = apply("multiply", absent, deviation(a.fill))
        total = apply("add", total, where(absent, rest, 0))
    freedom = apply("maximum", apply("subtract", count, ddof), 0)
    variance = cast(apply("divide", total, freedom), squares.dtype)
    return variance if keepdims else squeeze(variance, axes)


@on_nodes(np.std)
def _std(a: Node, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Node:
    return apply("sqrt", _var(a, axis, ddof=ddof, keepdims=keepdims))


@on_nodes(np.min, np.amin)
def _min(a: Node, axis: Any = None, *, keepdims: bool = False) -> Node:
    return _reduced("minimum", a, axis, keepdims)


@on_nodes(np.max, np.amax)
def _max(a: Node, axis: Any = None, *, keepdims: bool = False) -> Node:
    return _reduced("maximum", a, axis, keepdims)


@on_nodes(np.any)
def _any(a: Node, axis: Any = None, *, keepdims: bool = False) -> Node:
    return _reduced("add", cast(a, BOOL), axis, keepdims)


@on_nodes(np.all)
def _all(a: Node, axis: Any = None, *, keepdims: bool = False) -> Node:
    return _reduced("multiply", cast(a, BOOL), axis, keepdims)


@on_nodes(np.count_nonzero)
def _count_nonzero(a: Node, axis: Any = None, *, keepdims: bool = False) -> Node:
    return sum_of(cast(a, BOOL), axis, keepdims=keepdims)


def _place_of(op: str, a: Node, axis: int | None, keepdims: bool) -> Node:
    axis = None if axis is None or not a.ndim else operator.index(axis)
    axes = axes_of(axis, a.ndim)
    found = reductions.first_extreme(op, *((ravel(a), 0) if axis is None else (a, axes[0])))
    return _keeping(found, a.shape, axes, keepdims)


@on_nodes(np.argmax)
def _argmax(a: Node, axis: int | None = None, *, keepdims: bool = False) -> Node:
    return _place_of("argmax", a, axis, keepdims)


@on_nodes(np.argmin)
def _argmin(a: Node, axis: int | None = None, *, keepdims: bool = False) -> Node:
    return _place_of("argmin", a, axis, keepdims)


@on_nodes(np.linalg.norm)
def _norm(x: Node, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Node:
    axes = axes_of(axis, x.ndim)
    x = x if x.dtype.kind in "fc" else cast(x, np.dtype(float))
    size = apply("absolute", x)
    if ord is None or (ord, len(axes)) in (("fro", 2), (2, 1)):
        squares = apply("square", size if x.dtype.kind == "c" else x)
        return apply("sqrt", sum_of(squares, axes, keepdims=keepdims))
    if len(axes) == 2 and ord in (1, -1, math.inf, -math.inf):
        summed, other = axes if abs(ord) == 1 else axes[::-1]
        sums = sum_of(size, summed, keepdims=True)
        extreme = (_max if ord > 0 else _min)(sums, other, keepdims=True)
        return extreme if keepdims else squeeze(extreme, axes)
    if len(axes) != 1 or isinstance(ord, str):
        raise UnsupportedError(f"the norm of order {ord!r} along {len(axes)} axes is not supported")
    if math.isinf(ord):
        return (_max if ord > 0 else _min)(size, axes, keepdims=keepdims)
    if ord in (0, 1):
        return sum_of(size if ord else cast(x, BOOL), axes, size.dtype, keepdims=keepdims)
    return apply("power", sum_of(apply("power", size, ord), axes, keepdims=keepdims), 1 / ord)
