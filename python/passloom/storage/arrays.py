"""NumPy arrays as native code needs them. No cast here loses information."""

import ctypes
import math
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from passloom_plugin.core.errors import PassloomError

Array = np.ndarray[Any, np.dtype[Any]]
DType = np.dtype[Any]
Place = Callable[[int], str]
"""Names an element for the user, given its index in the flattened array."""

_first_byte = ctypes.c_char.from_buffer
# NumPy makes an array from a buffer and an offset, never from an address. So this buffer spans the
# whole address space, but for address 0, which NumPy takes for no buffer. The plain way,
# `__array_interface__`, takes a microsecond longer and accepts any garbage for an address.
_ALL_MEMORY: Any = (ctypes.c_uint8 * 2**62).from_address(1)


def array_at(
    address: int, shape: Sequence[int], dtype: DType, byte_strides: Sequence[int] | None
) -> Array:
    """A view of memory that something else owns."""
    return np.ndarray(shape, dtype, _ALL_MEMORY, address - 1, byte_strides)


def address_of(array: Any) -> int:
    try:
        return ctypes.addressof(_first_byte(array))  # Far quicker than .ctypes.
    except (TypeError, ValueError):  # It is read-only, empty or strided.
        return int(array.ctypes.data)


def numeric_array(data: object) -> Array:
    try:
        array = np.asarray(data)
    except (ValueError, TypeError, RuntimeError) as error:
        raise PassloomError(f"cannot read it as an array: {error}") from None
    if array.dtype.kind not in "biufc":
        is_untyped = not isinstance(data, np.ndarray) and array.dtype == object
        if is_untyped and array.size and all(isinstance(each, int | float) for each in array.flat):
            raise PassloomError("it has an integer that does not fit 64 bits")
        what = f"dtype {array.dtype}" if isinstance(data, np.ndarray) else type(data).__name__
        raise PassloomError(f"expected numbers, got {what}")
    if isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data):
        raise PassloomError("it has masked elements: fill them first")
    return array


def check_addressable(shape: Sequence[int], dtype: DType) -> None:
    """For an array this large, NumPy would raise a ValueError that names no shape."""
    if (math.prod(shape) + 1) * dtype.itemsize > sys.maxsize:
        raise MemoryError(f"no memory can hold an array of shape {tuple(shape)}")


def convert(
    array: Array, dtype: DType, *, may_round: bool = False, place: Place | None = None
) -> Array:
    """`array` as `dtype`. With `may_round`, floats may lose precision, as a Python float does."""
    if array.dtype == dtype:
        return array
    is_integer = array.dtype.kind in "iu"
    # NumPy calls int64 to float64 safe.
    is_safe = np.can_cast(array.dtype, dtype) and not (is_integer and array.itemsize == 8)
    if is_safe or (may_round and not array.size):
        return array.astype(dtype)
    is_allowed = is_integer or (may_round and np.can_cast(array.dtype, dtype, "same_kind"))
    with np.errstate(invalid="ignore", over="ignore"):
        converted = (array if dtype.kind == "c" else array.real).astype(dtype)
        if may_round and is_allowed and dtype.kind in "fc":
            changed = np.isfinite(array) & ~np.isfinite(converted)
        elif is_integer:
            changed = (converted.real.astype(array.dtype) != array) | (converted != array)
        else:
            changed = (converted != array) & ~(np.isnan(converted) & np.isnan(array))
    loss = misfit(array, changed, dtype, place) if np.any(changed) else ""
    if not is_allowed:
        raise PassloomError(
            f"expected dtype {dtype}, got {array.dtype}, and that cast can lose information"
            + (loss and f" ({loss})")
            + "; use .astype if you mean it"
        )
    if loss:
        raise PassloomError(loss)
    return converted


def misfit(array: Array, changed: Array, dtype: DType, place: Place | None) -> str:
    """Describes the first element that a cast would change."""
    at = int(np.argmax(changed))
    where = place(at) if place else subscript(np.unravel_index(at, array.shape))
    return f"the value {array.flat[at]} does not fit {dtype}" + (where and f", at {where}")


def subscript(indices: Iterable[Any]) -> str:
    """Such as [2, 0]; nothing for a scalar."""
    return str(numbers) if (numbers := list(map(int, indices))) else ""


def convert_indices(indices: Array, width: int, what: str) -> Array:
    """Non-negative `indices` in `width` bits, where 0 stands for `index`."""
    size = (width or 64) // 8
    if indices.itemsize == size and indices.dtype.isnative:
        return indices
    if size < indices.itemsize and indices.size and (largest := int(indices.max())) >> 8 * size:
        raise PassloomError(f"its {what} go up to {largest}, which does not fit {width} bits")
    return indices.astype(f"u{size}")


def aligned_copy(buffer: Array) -> Array:
    """Starts on a cache line, as NumPy's own arrays do not: vector loads then straddle none."""
    copy = _on_a_line(np.empty, buffer.shape, buffer.dtype.newbyteorder("="))
    copy[...] = buffer
    return copy


def aligned_zeros(count: int, dtype: DType) -> Array:
    check_addressable([count], dtype)
    return _on_a_line(np.zeros, (count,), dtype)


def _on_a_line(allocate: Callable[..., Array], shape: tuple[int, ...], dtype: DType) -> Array:
    memory = allocate(math.prod(shape) * dtype.itemsize + 64, np.uint8)
    return np.ndarray(shape, dtype, memory, -address_of(memory) % 64)
