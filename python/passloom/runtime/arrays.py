"""NumPy arrays as native code needs them. No cast here loses information."""

import ctypes
from typing import Any

import numpy as np

from passloom_plugin.core.errors import PassloomError

Array = np.ndarray[Any, np.dtype[Any]]
DType = np.dtype[Any]

_first_byte = ctypes.c_char.from_buffer


def address_of(array: Any) -> int:
    try:
        return ctypes.addressof(_first_byte(array))  # Far quicker than .ctypes.
    except (TypeError, ValueError):  # It is read-only, empty or strided.
        return int(array.ctypes.data)


def numeric_array(data: object) -> Array:
    try:
        array = np.asarray(data)
    except (ValueError, TypeError) as error:
        raise PassloomError(f"cannot read it as an array: {error}") from None
    if array.dtype.kind not in "biufc":
        what = f"dtype {array.dtype}" if isinstance(data, np.ndarray) else type(data).__name__
        raise PassloomError(f"expected numbers, got {what}")
    if isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data):
        raise PassloomError("it has masked elements: fill them first")
    return array


def convert(array: Array, dtype: DType, *, may_round: bool = False) -> Array:
    """`array` as `dtype`. With `may_round`, floats may lose precision, as a Python float does."""
    if array.dtype == dtype:
        return array
    if array.dtype.kind in "iu":
        with np.errstate(invalid="ignore", over="ignore"):
            converted = array.astype(dtype)
            changed = (converted.real.astype(array.dtype) != array) | (converted != array)
        if np.any(changed) and not (may_round and dtype.kind in "fc"):
            raise PassloomError(f"the value {array[changed].flat[0]} does not fit {dtype}")
        return converted
    if np.can_cast(array.dtype, dtype, "same_kind" if may_round else "safe"):
        return array.astype(dtype)
    raise PassloomError(
        f"expected dtype {dtype}, got {array.dtype}, and that cast can lose information; "
        "use .astype if you mean it"
    )


def convert_indices(indices: Array, width: int, what: str) -> Array:
    """Non-negative `indices` in `width` bits, where 0 stands for `index`."""
    size = (width or 64) // 8
    if indices.itemsize == size and indices.dtype.isnative:
        return indices
    if size < indices.itemsize and indices.size and (largest := int(indices.max())) >> 8 * size:
        raise PassloomError(f"its {what} go up to {largest}, which does not fit {width} bits")
    return indices.astype(f"u{size}")
