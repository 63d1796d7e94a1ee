"""Turns what a compiled function returns into NumPy and SciPy objects that own their memory."""

import ctypes
import struct
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from passloom.runtime.arguments import NOT_OWNED
from passloom.runtime.signature import DataType
from passloom.storage.arrays import Array, DType, array_at
from passloom.storage.residence import packed_like
from passloom.storage.scipy_formats import to_scipy
from passloom.storage.tensors import Tensor
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.formats.encoding import Encoding
from passloom_plugin.formats.layout import layout_of

Owned = dict[int, object]
"""By address, the allocations that the results read so far have taken over."""

Memref = tuple[int, int, tuple[int, ...], list[int] | None]
"""Its allocation, its first element's address, its shape, and any strides in bytes."""

_Read = Callable[[Any, Any], Any]
"""Reads one result from the struct. `ResultReader._array` gets the second argument."""

_as_method = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object)(
    ("PyInstanceMethod_New", ctypes.pythonapi)
)


class _Allocation(ctypes.Array[ctypes.c_uint8]):
    """Memory from the kernel's `malloc`, which is freed when the last array on it goes.

    One length serves all, as a ctypes type for each length would cost more than a small call.
    """

    _type_, _length_ = ctypes.c_uint8, 2**62
    # A finalizer in Python could be interrupted, which would lose both the memory and the Ctrl-C.
    __del__ = _as_method(ctypes.PyDLL(None).free)


class ResultReader:
    """Follows the C layout of the struct of results, field by field."""

    def __init__(self, results: Sequence[DataType]) -> None:
        self._layout = ""
        self._memrefs: list[Callable[[Any], tuple[Any, ...]]] = []
        readers = [self._reader(declared) for declared in results]
        # A failure reports two numbers in the same place.
        self.new_struct = ctypes.c_int64 * (2 + struct.calcsize(self._layout) // 8)
        self.read: _Read = (
            readers[0]
            if len(readers) == 1
            else lambda results, owned: tuple(read(results, owned) for read in readers) or None
        )

    def discard(self, results: Any, owned: Owned) -> None:
        """Frees what the function has returned, if it has, and `read` has not yet taken."""
        if any(results[2:]):  # A failure writes only the two numbers before these.
            for allocated in {unpack(results)[0] for unpack in self._memrefs} - {NOT_OWNED, *owned}:
                _Allocation.from_address(allocated)
        owned.clear()

    def _next(self, fields: str) -> Callable[[Any], tuple[Any, ...]]:
        """What unpacks the next `fields`, given as a `struct` format."""
        self._layout += fields
        offset = struct.calcsize(self._layout) - struct.calcsize(fields)
        return struct.Struct(f"{offset}x{fields}").unpack_from

    def _reader(self, declared: DataType) -> _Read:
        dtype = declared.dtype
        if declared.shape is None and dtype.kind == "c":
            parts = self._next(2 * dtype.char.lower())
            return lambda results, _: dtype.type(complex(*parts(results)))
        if declared.shape is None:
            number = self._next(dtype.char)
            return lambda results, _: dtype.type(*number(results))
        if declared.encoding is None:
            read = self._memref_reader(dtype, len(declared.shape), declared.strides is not None)
            return lambda results, owned: self._dense(read(results, owned))
        return self._sparse_reader(declared)

    def _memref_reader(self, dtype: DType, rank: int, is_strided: bool = False) -> _Read:
        unpack, size, end = self._next(f"{3 + 2 * rank}q"), dtype.itemsize, 3 + rank
        self._memrefs.append(unpack)

        def read(results: Any, owned: Any) -> Any:
            memref = unpack(results)
            first, shape = memref[1] + memref[2] * size, memref[3:end]
            strides = [stride * size for stride in memref[end:]] if is_strided else None
            try:
                return self._array((memref[0], first, shape, strides), dtype, owned)
            except ValueError:
                raise PassloomError(f"the function returned an array of shape {shape}") from None

        return read

    def _sparse_reader(self, declared: DataType) -> _Read:
        encoding = declared.encoding
        assert encoding is not None and encoding.axes is not None
        if not encoding.is_upstreams:  # The function returns the plain format.
            plain = self._sparse_reader(replace(declared, encoding=encoding.plain))
            return lambda results, owned: packed_like(plain(results, owned), encoding)
        axes, layout = encoding.axes, layout_of(encoding)
        dtypes = [
            declared.dtype if field.width is None else np.dtype(f"u{(field.width or 64) // 8}")
            for field in layout.fields
        ]
        readers = [self._memref_reader(dtype, layout.batch_rank + 1) for dtype in dtypes]
        level_sizes, buffer_sizes = (self._next(f"{n}q") for n in layout.specifier_arrays)

        def read(results: Any, owned: Any) -> Any:
            buffers = [read_buffer(results, owned) for read_buffer in readers]
            shape = [1] * len(declared.shape or ())
            for axis, size in zip(axes, level_sizes(results), strict=True):
                shape[axis.dimension] *= size
            return self._sparse(tuple(shape), encoding, buffers, buffer_sizes(results))

        return read

    # A reader of another kind of memory replaces these three.

    def _array(self, memref: Memref, dtype: DType, owned: Any) -> Any:
        allocated, first, shape, strides = memref
        if allocated == NOT_OWNED or allocated in owned:
            return array_at(first, shape, dtype, strides).copy()
        owned[allocated] = None  # First, or an interrupt could have it freed twice.
        memory: Any = _Allocation.from_address(allocated)
        owned[allocated] = memory  # A later result may be a copy of it.
        return np.ndarray(shape, dtype, memory, first - allocated, strides)

    def _dense(self, array: Any) -> Any:
        return array

    def _sparse(
        self, shape: tuple[int, ...], encoding: Encoding, buffers: list[Any], sizes: Sequence[int]
    ) -> Any:
        result = Tensor(shape, encoding, list(map(_cut, buffers, sizes)))
        array = to_scipy(result)
        return result._freeze() if array is None else array


def _cut(buffer: Array, size: int) -> Array:
    """The part in use. It is copied if it would keep a much larger allocation alive."""
    return buffer[..., :size].copy() if 2 * size < buffer.shape[-1] else buffer[..., :size]
