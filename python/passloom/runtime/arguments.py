"""Checks each argument and lays it out as the compiled code expects it."""

import functools
import math
import struct
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import scipy.sparse

from passloom.runtime.quick_check import QuickCheck, Record, Rows
from passloom.runtime.signature import DataType
from passloom.storage.arrays import (
    Array,
    DType,
    address_of,
    convert,
    convert_indices,
    numeric_array,
)
from passloom.storage.conversion import host_tensor, stored_as
from passloom.storage.foreign import adopt, untracked
from passloom.storage.scipy_formats import block_shape, scipy_format
from passloom.storage.tensors import Tensor
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.dialects.runtime import Demand
from passloom_plugin.formats.encoding import Encoding

Bound = tuple[bytes, tuple[int, ...], tuple[Any, ...]]
"""An argument's part of the call frame, its shape (a scalar's value), and the arrays behind it."""

Binder = Callable[[Any], Bound]

NOT_OWNED = 0xDEADBEEF
"""As a memref's allocated pointer, marks memory that must not be freed. MLIR's globals have it."""

_pack_pointers = struct.Struct("2q").pack
_pack_vector = struct.Struct("5q").pack


def binder(declared: DataType, quick_check: QuickCheck | None, defers: bool = False) -> Binder:
    """If it `defers` the check of a matrix to the code, a `Record` follows the arrays."""
    if declared.shape is None:
        return lambda argument: _bind_scalar(argument, declared)
    if declared.is_buffer:
        return _buffer_binder(declared)
    return (
        _dense_binder(declared)
        if declared.encoding is None
        else _sparse_binder(declared, quick_check, defers)
    )


def descriptor(
    base: int, offset: int, shape: tuple[int, ...], strides: Sequence[int] | None = None
) -> bytes:
    """A memref: allocated pointer, aligned pointer, offset, sizes and strides."""
    if strides is None and len(shape) == 1:
        return _pack_vector(NOT_OWNED, base, offset, shape[0], 1)
    steps = row_major_strides(shape) if strides is None else strides
    return struct.pack(f"{3 + 2 * len(shape)}q", NOT_OWNED, base, offset, *shape, *steps)


def specifier(encoding: Encoding, shape: tuple[int, ...], buffers: Sequence[Any]) -> bytes:
    # `Encoding.axes` would take as long as the rest of a small call.
    sizes = [level.axis.size(shape) for level in encoding.levels if level.axis]
    sizes += [each.shape[-1] for each in (buffers if encoding.is_upstreams else buffers[-1:])]
    return struct.pack(f"{len(sizes)}q", *sizes)


def row_major_strides(shape: tuple[int, ...], itemsize: int = 1) -> list[int]:
    return [itemsize * math.prod(shape[at + 1 :]) for at in range(len(shape))]


def _descriptor(array: Array, offset: int = 0) -> bytes:
    size = array.itemsize
    strides = None if array.strides == (size,) else [stride // size for stride in array.strides]
    return descriptor(address_of(array) - offset * size, offset, array.shape, strides)


def _bind_scalar(argument: Any, declared: DataType) -> Bound:
    is_untyped = isinstance(argument, int | float | complex)
    array = numeric_array(argument if is_untyped else adopt(argument))
    value = convert(array, declared.dtype, may_round=is_untyped)
    declared.check_shape(value.shape)
    return value.tobytes().ljust(8, b"\0"), (value.item(),), ()


def _dense_binder(declared: DataType) -> Binder:
    dtype, key = declared.dtype, repr(declared)

    @functools.lru_cache(maxsize=64)
    def after_address(shape: tuple[int, ...]) -> bytes:
        declared.check_shape(shape)
        return struct.pack(f"{1 + 2 * len(shape)}q", 0, *shape, *row_major_strides(shape))

    def bind(array: Any) -> Bound:
        if type(array) is not np.ndarray or array.dtype != dtype or not array.flags.carray:
            if isinstance(array, Tensor):
                if key not in (given := untracked(array))._bound:
                    declared.check_shape(given.shape)
                    given._bound[key] = bind(given._dense())
                return given._bound[key]
            array = _dense_array(array, declared)
        shape = array.shape
        return _pack_pointers(NOT_OWNED, address_of(array)) + after_address(shape), shape, (array,)

    return bind


def _dense_array(argument: Any, declared: DataType) -> Array:
    if scipy.sparse.issparse(argument := adopt(argument)):
        declared.check_shape(argument.shape)
        argument = host_tensor(argument, declared.dtype).toarray()
    is_untyped = isinstance(argument, list | tuple | int | float | complex)
    array = convert(numeric_array(argument), declared.dtype, may_round=is_untyped)
    return np.require(array, requirements=["C", "A"])


def _buffer_binder(declared: DataType) -> Binder:
    def bind(array: Any) -> Bound:
        if not isinstance(array, np.ndarray) or array.dtype != declared.dtype:
            got = f"dtype {array.dtype}" if isinstance(array, np.ndarray) else type(array).__name__
            raise PassloomError(
                f"a memref is written in place, so it takes a {declared.dtype} array, not {got}"
            )
        declared.check_shape(array.shape)
        if not array.flags.writeable:
            raise PassloomError("a memref is written in place, but the array is read-only")
        fits = (
            array.flags.c_contiguous
            if declared.strides is None
            else has_strides(array.shape, array.strides, array.itemsize, declared.strides)
        )
        if not (array.flags.aligned and fits):
            raise PassloomError(
                f"a memref is written in place, but strides {array.strides} do not fit {declared}"
            )
        return _descriptor(array, declared.offset), array.shape, (array,)

    return bind


def has_strides(
    shape: Sequence[int], strides: Sequence[int], itemsize: int, declared: Sequence[int | None]
) -> bool:
    """`strides` are in bytes, and `declared` in elements."""
    return all(
        size <= 1 or (actual % itemsize == 0 and wanted in (None, actual // itemsize))
        for size, actual, wanted in zip(shape, strides, declared, strict=True)
    )


def _sparse_binder(declared: DataType, quick_check: QuickCheck | None, defers: bool) -> Binder:
    encoding, key = declared.encoding, repr(declared)
    assert encoding is not None
    blocks = _blocks_by_class(encoding) if quick_check else {}
    widths = (encoding.position_width or 64) // 8, (encoding.coordinate_width or 64) // 8
    demand = declared.demand
    if blocks and not encoding.levels[1].ordered:
        demand = min(demand, Demand.DISTINCT)

    def bound(shape: tuple[int, ...], buffers: tuple[Array, ...], *record: Record) -> Bound:
        frame = b"".join([*map(_descriptor, buffers), specifier(encoding, shape, buffers)])
        return frame, shape, buffers + record

    def as_it_is(matrix: Any) -> Bound | None:
        declared.check_shape(shape := matrix.shape)
        rows = Rows.of(matrix, blocks[type(matrix)])
        if rows is None or (values := _same_values(rows.values, declared.dtype)) is None:
            return None
        indptr, indices = rows.indptr, rows.indices
        if defers and widths == (indptr.itemsize, indices.itemsize):
            record = rows.record(demand is not Demand.IN_RANGE)
            return bound(shape, (indptr, indices, values), record)
        if not (quick_check and quick_check(rows, demand)):
            return None
        indptr = convert_indices(indptr, encoding.position_width, "positions")
        indices = convert_indices(indices, encoding.coordinate_width, "coordinates")
        return bound(shape, (indptr, indices, values))

    def bind(argument: Any) -> Bound:
        if type(argument) is Tensor and (known := argument._bound.get(key)):
            return known
        is_compressed = type(argument) in blocks or type(argument := adopt(argument)) in blocks
        if is_compressed and (direct := as_it_is(argument)):
            return direct
        if isinstance(argument, list | tuple):
            argument = _dense_array(argument, declared)
        given = host_tensor(argument, declared.dtype)
        declared.check_shape(given.shape)
        given._bound[key] = bound(given.shape, stored_as(given, encoding, declared.dtype)._buffers)
        return given._bound[key]

    return bind


def _blocks_by_class(encoding: Encoding) -> dict[type, tuple[int, ...]]:
    """SciPy's classes whose arrays can be the buffers, each with the block that it must have."""
    by_format: dict[str | None, dict[str, tuple[int, ...]]] = {
        "csr": {"csr": (), "bsr": (1, 1)},
        "csc": {"csc": ()},
        "bsr": {"bsr": block_shape(encoding)},
    }
    return {
        getattr(scipy.sparse, f"{format}_{kind}"): block
        for format, block in by_format.get(scipy_format(encoding), {}).items()
        for kind in ("array", "matrix")
    }


def _same_values(values: Array, dtype: DType) -> Array | None:
    """None if the cast needs a closer look, or must wait until repeats have been added up."""
    if values.dtype == dtype:
        return values if values.flags.carray else np.require(values, requirements=["C", "A"])
    if dtype.kind in "fc" and values.dtype.kind in "iufc":
        with suppress(PassloomError):
            return convert(values, dtype)
    return None
