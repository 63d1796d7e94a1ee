"""Turns what a compiled function returns into NumPy and SciPy objects that own their memory."""

import ctypes
import itertools
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from passloom.runtime.arguments import NOT_OWNED
from passloom.runtime.arrays import Array, DType
from passloom.runtime.scipy_formats import to_scipy
from passloom.runtime.signature import DataType
from passloom.runtime.tensors import Tensor
from passloom_plugin.core.diagnostics import PassloomError
from passloom_plugin.sparse.layout import layout_of

_Fields = Iterator[Any]
_Read = Callable[[_Fields, set[int]], Any]
"""Takes a result's fields; the set holds the allocations that earlier results took over."""


class _Allocation:
    """Memory from the kernel's `malloc`. NumPy keeps it as the array's base."""

    __slots__ = ("__array_interface__", "allocated")
    _free = ctypes.PyDLL(None).free
    _free.argtypes, _free.restype = [ctypes.c_void_p], None

    def __init__(self, allocated: int | None, interface: dict[str, Any]) -> None:
        self.allocated = allocated
        self.__array_interface__ = interface

    def __del__(self) -> None:
        self._free(self.allocated)


class ResultReader:
    def __init__(self, results: Sequence[DataType]) -> None:
        readers = [_reader(declared) for declared in results]
        self._readers = [read for _, read in readers]
        self._struct = struct.Struct("".join(layout for layout, _ in readers))
        # A failure reports two numbers in the same place.
        self.new_struct = ctypes.c_int64 * (2 + self._struct.size // 8)

    def read(self, results: Any) -> Any:
        fields = iter(self._struct.unpack_from(results))
        if len(self._readers) == 1:
            return self._readers[0](fields, set())
        taken: set[int] = set()
        return tuple(read(fields, taken) for read in self._readers) or None


def _reader(declared: DataType) -> tuple[str, _Read]:
    """The result's layout, as a `struct` format, and the function that reads it."""
    dtype = declared.dtype
    if declared.shape is None:
        if dtype.kind == "c":
            return 2 * dtype.char.lower(), lambda f, _: dtype.type(complex(next(f), next(f)))
        return dtype.char, lambda fields, _: dtype.type(next(fields))
    if declared.encoding is None:
        return _memref_reader(dtype, len(declared.shape), declared.strides is not None)
    return _sparse_reader(declared)


def _memref_reader(dtype: DType, rank: int, is_strided: bool = False) -> tuple[str, _Read]:
    count, size, spelling = 3 + 2 * rank, dtype.itemsize, dtype.str

    def read(fields: _Fields, taken: set[int]) -> Array:
        memref = tuple(itertools.islice(fields, count))
        allocated, shape = memref[0], memref[3 : 3 + rank]
        is_ours = allocated != NOT_OWNED and allocated not in taken
        taken.add(allocated)
        interface = {
            "data": (memref[1] + memref[2] * size, False),
            "shape": shape,
            "typestr": spelling,
            "version": 3,
        }
        if is_strided:
            interface["strides"] = tuple(stride * size for stride in memref[3 + rank :])
        try:
            array = np.asarray(_Allocation(allocated if is_ours else None, interface))
        except ValueError:
            raise PassloomError(f"the function returned an array of shape {shape}") from None
        return array if is_ours else array.copy()

    return f"{count}q", read


def _sparse_reader(declared: DataType) -> tuple[str, _Read]:
    encoding = declared.encoding
    assert encoding is not None and encoding.axes is not None
    axes, layout = encoding.axes, layout_of(encoding)
    dtypes = [
        declared.dtype if field.width is None else np.dtype(f"u{(field.width or 64) // 8}")
        for field in layout.fields
    ]
    readers = [_memref_reader(dtype, layout.batch_rank + 1) for dtype in dtypes]

    def read(fields: _Fields, taken: set[int]) -> Any:
        buffers = [read_buffer(fields, taken) for _, read_buffer in readers]
        shape = [1] * len(declared.shape or ())
        for axis in axes:
            shape[axis.dimension] *= next(fields)
        used = [buffer[..., : next(fields)] for buffer in buffers]
        result = Tensor(tuple(shape), encoding, used)
        array = to_scipy(result)
        return result._freeze() if array is None else array

    return "".join(each for each, _ in readers) + f"{sum(layout.specifier_arrays)}q", read
