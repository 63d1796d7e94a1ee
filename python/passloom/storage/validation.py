"""Checks the index arrays of SciPy's formats, which SciPy lets anyone edit."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from passloom.storage.arrays import Array, numeric_array
from passloom_plugin.core.errors import PassloomError


def check_scipy(array: Any) -> bool:
    """Raises unless SciPy's native code can be trusted with `array`.

    Returns whether its entries are known to be sorted and unique.
    """
    if array.format == "lil":
        _check_lists(array.rows, array.data, array.shape)
    if array.format == "dia":
        check_offsets(np.asarray(array.offsets), array.shape)
    if array.format not in ("csr", "csc", "bsr", "coo"):
        return False
    shape, values = tuple(map(int, array.shape)), numeric_array(array.data)
    if values.ndim != (3 if array.format == "bsr" else 1) or 0 in values.shape[1:]:
        raise PassloomError(f"its data has the shape {values.shape}")
    if array.format == "coo":
        return check_coordinates(list(map(np.asarray, array.coords)), len(values), shape)
    rows, columns = shape[::-1] if array.format == "csc" else (1, *shape)[-2:]
    height, width = values.shape[1:] or (1, 1)
    if rows % height or columns % width:
        raise PassloomError(f"its blocks of {height} x {width} do not divide its shape {shape}")
    indptr, indices = np.asarray(array.indptr), np.asarray(array.indices)
    return check_compressed(indptr, indices, len(values), (rows // height, columns // width))


def check_compressed(indptr: Array, indices: Array, stored: int, shape: tuple[int, int]) -> bool:
    """Raises unless the indices are valid; returns whether each row is sorted and unique."""
    _check_integers(indptr, "indptr")
    _check_integers(indices, "indices")
    if len(indptr) != shape[0] + 1:
        raise PassloomError(f"indptr has {len(indptr)} elements, expected {shape[0] + 1}")
    if indptr[0] != 0:
        raise PassloomError(f"indptr starts at {indptr[0]}, not at 0")
    count = int(indptr[-1])
    if count > min(len(indices), stored):
        raise PassloomError(
            f"indptr ends at {count}, but there are {len(indices)} indices and {stored} values"
        )
    if np.any(falls := indptr[1:] < indptr[:-1]):
        at = int(np.argmax(falls)) + 1
        raise PassloomError(
            f"indptr[{at}] is {indptr[at]}, less than the {indptr[at - 1]} before it"
        )
    indices = indices[:count]
    _check_range(indices, shape[1], "indices")
    rises = np.ones(count + 1, bool)
    np.greater(indices[1:], indices[:-1], out=rises[1:count])
    rises[indptr] = True
    return bool(rises.all())


def check_coordinates(coordinates: Sequence[Array], stored: int, shape: tuple[int, ...]) -> bool:
    """Raises unless the coordinates are valid; returns whether they are sorted and unique."""
    if len(coordinates) != len(shape):
        raise PassloomError(f"it has {len(coordinates)} coordinate arrays for the shape {shape}")
    for dimension, (each, size) in enumerate(zip(coordinates, shape, strict=True)):
        name = f"coords[{dimension}]"
        _check_integers(each, name)
        if len(each) != stored:
            raise PassloomError(f"{name} has {len(each)} elements, but there are {stored} values")
        _check_range(each, size, name)
    rises = np.zeros(max(stored - 1, 0), bool)
    for each in reversed(coordinates):
        rises = (each[1:] > each[:-1]) | ((each[1:] == each[:-1]) & rises)
    return bool(rises.all())


def check_offsets(offsets: Array, shape: tuple[int, ...]) -> None:
    """A diagonal may lie outside the matrix, but not so far that SciPy's cast would wrap around."""
    _check_integers(offsets, "offsets")
    bound = max(2**31, *shape)
    if np.any(is_far := (offsets <= -bound) | (offsets >= bound)):
        at = int(np.argmax(is_far))
        raise PassloomError(f"offsets[{at}] is {offsets[at]}, out of range for the shape {shape}")


def _check_lists(rows: Sequence[Any], values: Sequence[Any], shape: tuple[int, int]) -> None:
    if not len(rows) == len(values) == shape[0]:
        raise PassloomError(f"rows has {len(rows)} lists and data {len(values)}, not {shape[0]}")
    for number, (columns, entries) in enumerate(zip(rows, values, strict=True)):
        if not (type(columns) is type(entries) is list and len(columns) == len(entries)):
            raise PassloomError(f"rows[{number}] and data[{number}] are not lists of one length")
        if columns and not 0 <= min(columns) <= max(columns) < shape[1]:
            _check_range(np.asarray(columns), shape[1], f"rows[{number}]")


def _check_integers(indices: Array, name: str) -> None:
    if indices.dtype.kind not in "iu" or indices.ndim != 1:
        raise PassloomError(
            f"{name} must be a vector of integers, not {indices.dtype} {indices.shape}"
        )


def _check_range(indices: Array, size: int, name: str) -> None:
    if len(indices) and (indices.min() < 0 or int(indices.max()) >= size):
        at = int(np.argmax((indices < 0) | (indices >= size)))
        raise PassloomError(f"{name}[{at}] is {indices[at]}, out of range for a size of {size}")
