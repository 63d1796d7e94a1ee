"""Shares arrays on the GPU with other libraries, by DLPack's protocol.

Its rule for streams is that the producer makes the consumer's stream wait for its own. It has none
for the end of a loan, so there we wait for the work that may still use the memory.
"""

import ctypes
import math
import weakref
from collections.abc import Callable
from contextlib import suppress
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64
from typing import Any

import numpy as np

from passloom.devices.cuda.device import CudaDevice, other_gpu_error, the_device
from passloom.devices.memory import DeviceArray
from passloom_plugin.core.errors import PassloomError

HOST, FIRST_GPU = (1, 0), (2, 0)
"""A kind of device, and its number."""

_GPU_KINDS = (2, 13)  # Plain and managed memory.
_LEGACY_STREAM, _NO_STREAM = 1, -1
_READ_ONLY, _IS_COPIED = 1, 2
_REFUSALS = (BufferError, RuntimeError, TypeError, ValueError)
_TYPE_CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}
_DTYPES = {
    (_TYPE_CODES[dtype.kind], 8 * dtype.itemsize, 1): dtype
    for dtype in map(np.dtype, "?bhilBHILefdFD")
}


class _Tensor(ctypes.Structure):
    """`DLTensor`, with which the legacy `DLManagedTensor` begins."""

    _fields_ = (
        ("data", c_uint64),
        ("device", c_int32 * 2),
        ("rank", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class _Versioned(ctypes.Structure):
    """`DLManagedTensorVersioned`."""

    _fields_ = (
        ("version", c_uint32 * 2),
        ("context", c_uint64),
        ("deleter", c_uint64),
        ("flags", c_uint64),
        ("tensor", _Tensor),
    )


_name_of = ctypes.PYFUNCTYPE(c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_address_in = ctypes.PYFUNCTYPE(c_uint64, ctypes.py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def is_on_gpu(producer: Any) -> bool:
    try:
        return hasattr(producer, "__dlpack__") and producer.__dlpack_device__()[0] in _GPU_KINDS
    except (AttributeError, *_REFUSALS):  # Such as Arrow's arrays of bits, which NumPy can read.
        return False


def require_first_gpu(producer: Any) -> None:
    kind, number = producer.__dlpack_device__()
    if kind not in _GPU_KINDS:
        raise PassloomError(f"it is on DLPack's device of kind {int(kind)}, which is not CUDA")
    if number:
        raise other_gpu_error(f"it is on GPU {number}")


def borrow(producer: Any, *, to_write: bool = False) -> DeviceArray:
    """A view that is ready for work on the default stream."""
    require_first_gpu(producer)
    device = the_device()
    try:
        capsule = _versioned_if_known(producer, stream=_LEGACY_STREAM)
        tensor, versioned = _contents(capsule)
    except _REFUSALS as error:
        raise PassloomError(f"cannot read it through DLPack: {error}") from None
    if to_write and versioned and versioned.flags & _READ_ONLY:
        raise PassloomError("it is to be written, but the array is read-only")
    if (dtype := _DTYPES.get(element := (tensor.code, tensor.bits, tensor.lanes))) is None:
        raise PassloomError(f"NumPy has no dtype for DLPack's (code, bits, lanes) = {element}")
    shape, address = tuple(tensor.shape[: tensor.rank]), tensor.data + tensor.byte_offset
    if tensor.strides and not _is_row_major(shape, strides := tensor.strides[: tensor.rank]):
        raise PassloomError(f"its strides {tuple(strides)} are not row-major: make it contiguous")
    if address % dtype.alignment:
        raise PassloomError(f"its address is not aligned for {dtype}: pass a copy")
    # The capsule stays unconsumed, so its own destructor calls the producer's deleter.
    return DeviceArray(device, address, shape, dtype, _Loan(capsule, device.synchronize))


def lend(
    array: DeviceArray,
    is_writable: bool,
    *,
    stream: int | None = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    """What `__dlpack__` returns."""
    if dl_device == HOST and copy is not False:
        return _versioned_if_known(array.download(), max_version)
    if dl_device not in (None, FIRST_GPU):
        raise BufferError(f"it is on cuda, and cannot be shared with the device {dl_device}")
    if stream is not None and (not isinstance(stream, int) or stream < _NO_STREAM):
        raise ValueError(f"{stream!r} is not one of DLPack's numbers for a CUDA stream")
    device, array = array.device, array.copy() if copy else array
    assert isinstance(device, CudaDevice)
    is_our_stream = stream in (None, 0, _LEGACY_STREAM)  # Some consumers pass 0, against the rules.
    if stream and stream > _LEGACY_STREAM:
        device.precede(stream)
    owner = array if is_our_stream else _Loan(array, device.synchronize_all_streams)
    # NumPy makes the capsule. Its deleters are in C, and so are safe on any thread and at exit.
    capsule = _versioned_if_known(np.asarray(_AsIfOnHost(array, owner)), max_version)
    tensor, versioned = _contents(capsule)
    tensor.data, tensor.device = array.address if array.size else 0, FIRST_GPU
    if versioned:
        versioned.flags = _IS_COPIED if copy else 0 if is_writable else _READ_ONLY
    return capsule


def _versioned_if_known(
    producer: Any, max_version: tuple[int, int] | None = (1, 0), **options: object
) -> Any:
    try:
        return producer.__dlpack__(max_version=max_version, **options)
    except TypeError:
        return producer.__dlpack__(**options)


def _contents(capsule: Any) -> tuple[_Tensor, _Versioned | None]:
    if _name_of(capsule) == b"dltensor":
        return _Tensor.from_address(_address_in(capsule, b"dltensor")), None
    versioned = _Versioned.from_address(_address_in(capsule, b"dltensor_versioned"))
    if (major := versioned.version[0]) != 1:
        raise BufferError(f"its version is {major}, not 1")
    return versioned.tensor, versioned


def _is_row_major(shape: tuple[int, ...], strides: list[int]) -> bool:
    return 0 in shape or all(
        shape[at] == 1 or stride == math.prod(shape[at + 1 :]) for at, stride in enumerate(strides)
    )


class _Loan:
    """Keeps `memory` alive while it lives itself, and then until `wait` returns."""

    def __init__(self, memory: object, wait: Callable[[], None]) -> None:
        # At exit the driver may have shut down already.
        weakref.finalize(self, _end_loan, memory, wait).atexit = False


def _end_loan(memory: object, wait: Callable[[], None]) -> None:
    with suppress(PassloomError, MemoryError):  # After a fault nothing runs any more.
        wait()


class _AsIfOnHost:
    """NumPy keeps this alive as the base of its array, and never reads at the address."""

    def __init__(self, array: DeviceArray, owner: object) -> None:
        self._owner = owner
        self.__array_interface__ = {
            "version": 3,
            "data": (array.address or 1, False),
            "shape": array.shape,
            "typestr": array.dtype.str,
        }
