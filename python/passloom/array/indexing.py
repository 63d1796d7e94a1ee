"""`A[key]`: integers, slices, `None`, `...`, and one vector of indices or of bools."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from passloom.array.functions.registry import run
from passloom.array.graph import wholes
from passloom.array.graph.axes import reindex, transpose
from passloom.array.graph.errors import OUT_OF_RANGE, OutOfRangeError, UnsupportedError
from passloom.array.graph.maps import apply, cast, where
from passloom.array.graph.nodes import INDEX, Constant, Node
from passloom.array.graph.numbers import checked, constant, size_as_number
from passloom.array.tracing import Traced
from passloom.storage.foreign import adopt
from passloom.storage.residence import tensor
from passloom.storage.tensors import Tensor

_GIVEN = "given"
"""In a key, stands for the next operand: an integer, or a vector of them."""


def index(array: Any, key: Any) -> Any:
    if isinstance(array, Tensor) and array._is_dense() and not array._device:
        return array.toarray()[key]
    shape = array.node.shape if isinstance(array, Traced) else array.shape
    sizes, parts, operands = enumerate(shape), list[Any](), []
    for part in _spelled_out(key if isinstance(key, tuple) else (key,), len(shape)):
        if part is None:
            parts.append(None)
        elif isinstance(part, slice):
            bounds = part.start, part.stop, part.step
            parts.append(tuple(n if n is None else operator.index(n) for n in bounds))
            next(sizes)
        else:
            parts.append(_GIVEN)
            operands.append(_checked(part, *next(sizes)))
    if isinstance(array, Tensor) and array._device:
        operands = [tensor(n, device=array.device) if np.ndim(n) else n for n in operands]
    found = run(_indexed, [array, *operands], key=tuple(parts))
    is_view = isinstance(array, Traced) and not any(each.ndim for each in operands)
    return array._view(found) if is_view else found


def _spelled_out(key: tuple[Any, ...], rank: int) -> list[Any]:
    """With a part for each axis."""
    count = sum(each is not None and each is not ... for each in key)
    ellipses = [number for number, each in enumerate(key) if each is ...]
    if count > rank or ellipses[1:]:
        raise OutOfRangeError(f"too many indices for an array of {rank} dimension(s)")
    at = ellipses[0] if ellipses else len(key)
    return [*key[:at], *[slice(None)] * (rank - count), *key[at + 1 :]]


def _checked(part: Any, axis: int, size: int) -> Any:
    """A kernel checks the indices that are traced."""
    if isinstance(part, Tensor) and part.ndim == 1:
        part = part.toarray()
    given = part if isinstance(part, Traced | Tensor) else np.asarray(adopt(part))
    if isinstance(given, np.ndarray) and given.dtype == bool and given.ndim == 1:
        if len(given) != size:
            raise OutOfRangeError(f"axis {axis} has a size of {size}, but its mask of {len(given)}")
        return np.flatnonzero(given)
    if isinstance(given, np.ndarray) and not given.size:
        given = given.astype(INDEX)
    if given.dtype.kind not in "iu" or given.ndim > 1:
        what = f"a {given.ndim}-dimensional array of {given.dtype}"
        raise UnsupportedError(f"indexing by {what} is not supported; np.where may serve")
    if isinstance(given, np.ndarray):
        if len(outside := given[(given < -size) | (given >= size)]):
            raise OutOfRangeError(
                f"index {outside[0]} is out of range for axis {axis} of size {size}"
            )
        return given.astype(INDEX)[()]
    return given


def _indexed(node: Node, *operands: Node, key: Sequence[Any]) -> Node:
    if sum(each.ndim for each in operands) > 1:
        raise UnsupportedError(
            "indexing by two arrays is not supported; for a block, A[rows][:, columns]"
        )
    given = dict(zip((n for n, each in enumerate(key) if each == _GIVEN), operands, strict=True))
    own = [axis for axis, part in enumerate(key) if part is not None]
    for axis, part in enumerate(key):
        if part is not None:
            node = _along(node, own.index(axis), given.get(axis, part))
    kept = [axis for axis in range(len(key)) if axis not in given or given[axis].ndim]
    shape = tuple(node.shape[own.index(axis)] if axis in own else 1 for axis in kept)
    node = reindex(node, [kept.index(axis) if axis in kept else None for axis in own], shape)
    vectors = [kept.index(axis) for axis in given if axis in kept]
    if vectors and max(given) - min(given) >= len(
        given
    ):  # NumPy's rule for indices that lie apart.
        return transpose(node, [*vectors, *(n for n in range(node.ndim) if n not in vectors)])
    return node


def _along(node: Node, axis: int, part: Any) -> Node:
    size = node.shape[axis]
    if isinstance(part, Node) and part.shape:
        return wholes.taken(node, axis, part)
    if isinstance(part, Node):
        at, length = cast(part, INDEX), size_as_number(size)
        start = where(apply("less", at, 0), apply("add", at, length), at)
        if not isinstance(at, Constant):
            fits = apply("logical_and", apply("less", start, length), apply("less", -1, start))
            start = checked(start, fits, OUT_OF_RANGE, at, length)
        return wholes.sliced(node, axis, start, 1, 1)
    chosen = range(size)[slice(*part)]
    if part == (None,) * 3:
        return node
    start = constant(chosen[0] if chosen else 0, INDEX, varies=True)
    return wholes.sliced(node, axis, start, len(chosen), chosen.step if len(chosen) > 1 else 1)
