"""Views SciPy's arrays as tensors, and tensors as SciPy's arrays, without copying."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse

from passloom.storage.arrays import Array, DType, convert, numeric_array, subscript
from passloom.storage.packing import pack
from passloom.storage.tensors import Tensor
from passloom.storage.validation import check_scipy
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.formats.encoding import Encoding
from passloom_plugin.formats.named import CSC_LEVELS, CSR_LEVELS, bsr_levels, coo_levels

_INT32, _INT64 = np.dtype(np.int32), np.dtype(np.int64)


def from_scipy(array: Any, dtype: DType | None = None) -> Tensor:
    """Validates `array`. Its own arrays are used if they are sorted and free of repeats."""
    is_canonical = check_scipy(array)
    if array.format not in ("csr", "csc", "bsr", "coo"):
        return from_scipy(_as_coo(array), dtype)
    shape, values = tuple(map(int, array.shape)), numeric_array(array.data)
    own = values.dtype.newbyteorder("=")
    if dtype is None:
        dtype = own
    elif not is_canonical and own.kind in "iu" and dtype.kind in "biu":
        # Repeats that each fit `dtype` may have a sum that does not. The caller's cast finds that.
        dtype = both if (both := np.promote_types(own, dtype)).kind in "iu" else own
    if array.format == "coo":
        values = convert(values, dtype, place="data[{}]".format)
        return _from_coordinates(shape, list(map(np.asarray, array.coords)), values, is_canonical)

    indptr = np.asarray(array.indptr)
    indices, values = np.asarray(array.indices)[: indptr[-1]], values[: indptr[-1]]
    block = values.shape[1:]
    values = convert(
        values,
        dtype,
        place=lambda at: f"data{subscript(np.unravel_index(at, (len(indices), *block)))}",
    )
    if len(shape) == 1:
        return _from_coordinates(shape, [indices], values, is_canonical)
    if not is_canonical:
        indptr, indices, values = _sorted(indptr, indices, values)
    levels = bsr_levels(*block) if block else CSR_LEVELS if array.format == "csr" else CSC_LEVELS
    return Tensor(shape, Encoding(levels), [indptr, indices, values.reshape(-1)])


def _sorted(indptr: Array, indices: Array, values: Array) -> tuple[Array, Array, Array]:
    """Copies of valid rows, in which repeats are added up. Each value may be a block."""
    columns = int(indices.max(initial=0)) + 1
    index = _INT32 if max(columns, len(indices), len(indptr)) < 2**31 else _INT64
    index = index if indices.itemsize <= 4 else _INT64
    is_plain = values.ndim == 1 and values.dtype != np.float16
    # SciPy sorts blocks slowly, and adds them up in Python. So it gets their numbers instead.
    data = values.copy() if is_plain else np.arange(len(values))
    arrays = {"data": data, "indices": indices.astype(index), "indptr": indptr.astype(index)}
    rows = unchecked("csr", (len(indptr) - 1, columns), **arrays)
    rows.sort_indices()
    if is_plain:
        rows.sum_duplicates()
        return rows.indptr, rows.indices, rows.data
    values, rows.data = values[rows.data], np.ones_like(rows.data)
    rows.sum_duplicates()
    if rows.nnz < len(values):
        wide = np.float32 if values.dtype == np.float16 else values.dtype
        sums = np.add.reduceat(values, np.cumsum(rows.data) - rows.data, dtype=wide)
        values = sums.astype(values.dtype)
    return rows.indptr, rows.indices, values


def _from_coordinates(
    shape: tuple[int, ...], coordinates: Sequence[Array], values: Array, is_canonical: bool
) -> Tensor:
    encoding = Encoding(coo_levels(len(shape)))
    if is_canonical:
        # Of the coordinates' width, or a GPU's kernel would have to convert them.
        is_narrow = coordinates[0].itemsize == 4 and len(values) < 2**31
        positions = np.array([0, len(values)], _INT32 if is_narrow else _INT64)
        return Tensor(shape, encoding, [positions, *coordinates, values])
    return Tensor(shape, encoding, pack(shape, encoding, coordinates, values))


def _as_coo(array: Any) -> Any:
    try:
        if array.format == "dia":
            values = np.asarray(array.data)
            values = values.astype(values.dtype.newbyteorder("="), copy=False)
            array = scipy.sparse.dia_array((values, array.offsets), shape=array.shape)
        return array.tocoo()
    except (ValueError, TypeError, OverflowError) as error:
        raise PassloomError(f"it is not a valid {array.format} array: {error}") from None


@functools.cache
def scipy_format(encoding: Encoding) -> str | None:
    """SciPy's name for a format, whatever its order and index widths."""
    if encoding.narrow:
        return None
    levels = tuple(replace(level, ordered=True) for level in encoding.levels)
    if tuple(replace(level, soa=n > 0) for n, level in enumerate(levels)) == coo_levels(
        len(levels)
    ):
        return "coo"
    if len(levels) > 2 and levels == bsr_levels(*block_shape(encoding)):
        return "bsr"
    return "csr" if levels == CSR_LEVELS else "csc" if levels == CSC_LEVELS else None


def block_shape(encoding: Encoding) -> tuple[int, ...]:
    return tuple(level.axis.block if level.axis else 1 for level in encoding.levels[:2])


def to_blocks(csr: Any, block: Sequence[int] | None) -> Any:
    """For a CSR array with no repeats. SciPy adds each value to a zero, which loses -0.0."""
    bits = csr.data.view(f"i{csr.dtype.itemsize}") if csr.dtype.kind == "f" else csr.data
    blocks = scipy.sparse.csr_array((bits, csr.indices, csr.indptr), csr.shape).tobsr(block)
    blocks.sort_indices()
    blocks.data = blocks.data.view(csr.dtype)
    return blocks


def to_scipy(tensor: Tensor) -> Any:
    """None if SciPy lacks the format or the element type."""
    name, shape = scipy_format(tensor._encoding), tensor.shape
    if name is None or tensor.dtype == np.float16:
        return None
    *indices, values = tensor._buffers
    largest = max(*shape, len(values))
    if name == "coo":
        coordinates = indices[1:]
        if len(coordinates) < len(shape):
            coordinates = list(coordinates[0].reshape(-1, len(shape)).T)
        signed = tuple(_signed(each, largest) for each in coordinates)
        is_sorted = all(level.ordered for level in tensor._encoding.levels)
        return unchecked(name, shape, data=values, coords=signed, has_canonical_format=is_sorted)
    indptr, columns = _signed(indices[0], largest), _signed(indices[1], largest)
    if name != "bsr" and indptr.dtype == columns.dtype:
        return unchecked(name, shape, data=values, indices=columns, indptr=indptr)
    if name == "bsr":
        values = values.reshape(-1, *block_shape(tensor._encoding))
    return getattr(scipy.sparse, f"{name}_array")((values, columns, indptr), shape=shape)


def unchecked(name: str, shape: tuple[int, ...], **attributes: object) -> Any:
    """SciPy's constructors cast and check their arguments, in more time than a small kernel."""
    blank = _blank(name)
    array = object.__new__(type(blank))
    vars(array).update(vars(blank), _shape=shape, **attributes)
    return array


@functools.cache
def _blank(name: str) -> Any:
    return getattr(scipy.sparse, f"{name}_array")((1, 1))


def _signed(indices: Array, largest: int) -> Array:
    dtype = _INT32 if largest < 2**31 and indices.itemsize <= 4 else _INT64
    indices = np.ascontiguousarray(indices)
    is_same_size = indices.itemsize == dtype.itemsize and indices.dtype.isnative
    return indices.view(dtype) if is_same_size else indices.astype(dtype)
