"""Dense tensors, vectors and tiles: NumPy arrays of Python objects, never changed once made."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from passloom.check.interpreter.errors import UndefinedBehaviourError

Array = NDArray[Any]
Point = tuple[int, ...]


def filled(shape: Sequence[int], element: Any) -> Array:
    array = np.empty(shape, object)
    array.fill(element)
    return array


def array_of(shape: Sequence[int], elements: Iterable[Any]) -> Array:
    """From its elements, row by row."""
    return np.fromiter(elements, object).reshape(shape)


def points(shape: Sequence[int]) -> Iterator[Point]:
    """Row by row."""
    return itertools.product(*map(range, shape)) if all(shape) else iter(())


def is_inside(shape: Sequence[int], point: Sequence[int]) -> bool:
    return all(0 <= index < size for index, size in zip(point, shape, strict=True))


def inside(shape: Sequence[int], point: Sequence[int]) -> Point:
    if not is_inside(shape, point):
        raise out_of_bounds(shape, point)
    return tuple(point)


def out_of_bounds(shape: Sequence[int], point: Sequence[int]) -> UndefinedBehaviourError:
    return UndefinedBehaviourError(
        f"the index {list(point)} is out of bounds for the shape {tuple(shape)}"
    )


def size_of(shape: Sequence[int], dimension: int) -> int:
    if not 0 <= dimension < len(shape):
        raise UndefinedBehaviourError(f"the shape {tuple(shape)} has no dimension {dimension}")
    return shape[dimension]


def require_same_shape(*shapes: Sequence[int]) -> None:
    if len(distinct := dict.fromkeys(map(tuple, shapes))) > 1:
        raise UndefinedBehaviourError(f"the shapes {' and '.join(map(str, distinct))} differ")


def window(
    shape: Sequence[int], offsets: Sequence[int], sizes: Sequence[int], strides: Sequence[int]
) -> list[Sequence[int]]:
    """The indices that a slice takes in each dimension."""
    taken: list[Sequence[int]] = []
    for extent, offset, size, stride in zip(shape, offsets, sizes, strides, strict=True):
        last = offset + (size - 1) * stride
        if size < 0 or (size > 0 and not (0 <= offset < extent and 0 <= last < extent)):
            raise UndefinedBehaviourError(
                f"the slice {list(offsets)} {list(sizes)} {list(strides)} is out of bounds "
                f"for the shape {tuple(shape)}"
            )
        taken.append(range(offset, offset + size * stride, stride) if stride else [offset] * size)
    return taken


def kept_dimensions(static_sizes: Sequence[int], shape: Sequence[int | None]) -> list[int]:
    """Which dimensions of a slice its type keeps. It may drop those whose size is a static 1."""
    kept: list[int] = []
    for dimension, size in enumerate(static_sizes):
        if size != 1 or (len(kept) < len(shape) and shape[len(kept)] == 1):
            kept.append(dimension)
    return kept
