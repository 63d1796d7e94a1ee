"""NumPy's functions, with its arguments and its dtypes, on the nodes of a graph."""

import functools
import inspect
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from passloom.array import entries
from passloom.array.calls import Settings
from passloom.array.einsum import numpy_einsum
from passloom.array.graph import axes as ax
from passloom.array.graph import reductions, wholes
from passloom.array.graph.errors import ShapeError, UnsupportedError
from passloom.array.graph.maps import apply, cast, mapped, promoted, where
from passloom.array.graph.nodes import BOOL, INDEX, Node, Shape
from passloom.array.graph.numbers import constant, is_zero
from passloom.array.staging import Staged
from passloom.array.tracing import Traced, as_node
from passloom.storage.tensors import Tensor

_Function = TypeVar("_Function", bound=Callable[..., Any])

_NOT_GIVEN = inspect.signature(np.sum).parameters["keepdims"].default

FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {np.einsum: numpy_einsum}
"""By NumPy's own."""


@functools.lru_cache(maxsize=1024)
def staged(function: Callable[..., Node], count: int, *rest: Any, **keywords: Any) -> Staged:
    """`function` takes that many nodes first."""
    name = function.__name__.strip("_")

    def build(nodes: Sequence[Node]) -> tuple[list[Node], None]:
        try:
            inspect.signature(function).bind(*nodes, *rest, **keywords)
        except TypeError as error:
            raise UnsupportedError(f"passloom's {name} does not take these: {error}") from None
        return [function(*nodes, *rest, **keywords)], None

    names = [f"operand {number}" for number in range(count)]
    return Staged(build, Settings("operation", keywords.get("name", name)), names)


def run(
    function: Callable[..., Node], arrays: Sequence[Any], /, *rest: Any, **keywords: Any
) -> Any:
    """Compiles and runs it, or adds it to the graph if an array is traced."""
    frozen = {key: _frozen(value) for key, value in keywords.items() if value is not _NOT_GIVEN}
    return staged(function, len(arrays), *map(_frozen, rest), **frozen)(*arrays)


def _frozen(option: Any) -> Any:
    if isinstance(option, list | tuple) or (isinstance(option, np.ndarray) and option.ndim):
        return tuple(map(_frozen, option))
    return operator.index(option) if isinstance(option, Traced | np.ndarray) else option


def on_nodes(*numpys: Callable[..., Any], arrays: int = 1) -> Callable[[_Function], _Function]:
    """For a function whose first arguments are that many nodes."""

    def register(function: _Function) -> _Function:
        def ours(*arguments: Any, **keywords: Any) -> Any:
            return run(function, arguments[:arrays], *arguments[arrays:], **keywords)

        FUNCTIONS.update(dict.fromkeys(numpys, ours))
        return function

    return register


def on_arrays(*numpys: Callable[..., Any]) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        FUNCTIONS.update(dict.fromkeys(numpys, function))
        return function

    return register


def strong(node: Node) -> Node:
    """As a NumPy scalar, if it is a Python number."""
    return mapped("same", [node], node.dtype) if node.is_weak else node


def axes_of(axis: Any, rank: int) -> tuple[int, ...]:
    """None stands for all."""
    try:
        return np.lib.array_utils.normalize_axis_tuple(range(rank) if axis is None else axis, rank)
    except ValueError as error:
        raise ShapeError(str(error)) from None


def one_axis(axis: int, rank: int) -> int:
    return axes_of(operator.index(axis), rank)[0]


# Reductions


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
def _sum(a: Node, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Node:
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
    return _sum(cast(a, BOOL), axis, keepdims=keepdims)


def _place_of(op: str, a: Node, axis: int | None, keepdims: bool) -> Node:
    axis = None if axis is None or not a.ndim else operator.index(axis)
    axes = axes_of(axis, a.ndim)
    found = reductions.first_extreme(op, *((_ravel(a), 0) if axis is None else (a, axes[0])))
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
        return apply("sqrt", _sum(squares, axes, keepdims=keepdims))
    if len(axes) == 2 and ord in (1, -1, math.inf, -math.inf):
        summed, other = axes if abs(ord) == 1 else axes[::-1]
        sums = _sum(size, summed, keepdims=True)
        extreme = (_max if ord > 0 else _min)(sums, other, keepdims=True)
        return extreme if keepdims else _squeeze(extreme, axes)
    if len(axes) != 1 or isinstance(ord, str):
        raise UnsupportedError(f"the norm of order {ord!r} along {len(axes)} axes is not supported")
    if math.isinf(ord):
        return (_max if ord > 0 else _min)(size, axes, keepdims=keepdims)
    if ord in (0, 1):
        return _sum(size if ord else cast(x, BOOL), axes, size.dtype, keepdims=keepdims)
    return apply("power", _sum(apply("power", size, ord), axes, keepdims=keepdims), 1 / ord)


# Products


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
    a, b = (a, b) if a.shape == b.shape else (_ravel(a), _ravel(b))
    return _tensordot(apply("conjugate", a) if a.dtype.kind == "c" else a, b, a.ndim)


@on_nodes(np.outer, arrays=2)
def _outer(a: Node, b: Node) -> Node:
    return _tensordot(_ravel(a), _ravel(b), 0)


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
    found = ax.reindex(a, axes, tuple(a.shape[axis] for axis in (*others, pair[0])))
    is_short = found.ndim == 1 and length <= reductions.LONGEST_DENSE
    return ax.restored(found, None) if found.sparsity and is_short else found


@on_nodes(np.trace)
def _trace(a: Node, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Node:
    return _sum(_diagonal(a, offset, axis1, axis2), -1, dtype)


# Elements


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


# Shapes


@on_arrays(np.transpose)
def _transpose(a: Any, axes: Any = None) -> Any:
    order = axes_of(_frozen(axes), a.ndim)[:: -1 if axes is None else 1]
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
def _reshape(a: Node, shape: Any) -> Node:
    sizes = list(map(operator.index, shape if isinstance(shape, tuple) else [shape]))
    if sizes.count(-1) == 1 and (rest := -math.prod(sizes)) > 0:
        sizes[sizes.index(-1)] = math.prod(a.shape) // rest
    if min(sizes, default=0) < 0:
        raise ShapeError(f"the shape {a.shape} cannot be reshaped to {shape}")
    return wholes.reshaped(a, tuple(sizes))


@on_nodes(np.ravel)
def _ravel(a: Node) -> Node:
    return wholes.reshaped(a, (math.prod(a.shape),))


@on_nodes(np.squeeze)
def _squeeze(a: Node, axis: Any = None) -> Node:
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
        nodes, axis = tuple(map(_ravel, nodes)), 0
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


@on_arrays(np.result_type)
def _result_type(*arrays: Any) -> Any:
    return np.result_type(*(n.dtype if isinstance(n, Traced | Tensor) else n for n in arrays))


@on_arrays(np.size)
def _size(a: Any, axis: int | None = None) -> Any:
    return a.size if axis is None else a.shape[axis]


FUNCTIONS |= {
    np.copy: lambda a, **_: a[...] if isinstance(a, Tensor) and a._is_writable else a,
    np.shape: lambda a: a.shape,
    np.ndim: lambda a: a.ndim,
    np.iscomplexobj: lambda a: a.dtype.kind == "c",
    np.isrealobj: lambda a: a.dtype.kind != "c",
}
