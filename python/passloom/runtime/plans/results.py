"""Turns what a plan returns into NumPy and SciPy objects, or into tensors on the device."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from passloom.devices.memory import Allocation, DeviceArray
from passloom.runtime.arguments import has_strides, row_major_strides
from passloom.runtime.library.calls import Calls
from passloom.runtime.results import Memref, ResultReader
from passloom.storage.arrays import Array, DType
from passloom.storage.tensors import Tensor, dense_encoding
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.formats.encoding import Encoding


class DownloadingReader(ResultReader):
    """`read` takes the `Calls` of the plan, which still hold the memory afterwards."""

    def _array(self, memref: Memref, dtype: DType, calls: Calls) -> Array:
        _, first, shape, strides = memref
        if strides is None or 0 in shape:
            return DeviceArray(calls.device, first, shape, dtype, None).download()
        reaches = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
        before = -sum(each for each in reaches if each < 0)
        length = sum(map(abs, reaches)) + dtype.itemsize
        span = DeviceArray(calls.device, first - before, (length,), np.dtype(np.uint8), None)
        return np.ndarray(shape, dtype, span.download(), before, strides)


class ResidentReader(ResultReader):
    """`read` takes the `Calls` of the plan, and the memory of the results from those."""

    def _array(self, memref: Memref, dtype: DType, calls: Calls) -> DeviceArray:
        allocated, first, shape, strides = memref
        if strides is not None and not has_strides(
            shape, strides, dtype.itemsize, row_major_strides(shape)
        ):
            raise PassloomError("a result with gaps between its elements cannot stay on the device")
        device = calls.device
        if allocated not in calls.buffers:  # It is an argument's, or an earlier result's.
            indices = (each for tensor in calls.snapshots for each in tensor._buffers[:-1])
            if shared := next((each for each in indices if each.address == first), None):
                return DeviceArray(device, first, shape, dtype, shared)
            return DeviceArray(device, first, shape, dtype, None).copy()
        calls.buffers.remove(allocated)
        return DeviceArray(device, first, shape, dtype, Allocation(device, allocated))

    def _dense(self, array: DeviceArray) -> Tensor:
        if not isinstance(array.owner, Allocation):  # It lies in an operand's indices.
            array = array.copy()
        shape = array.shape
        values = array if len(shape) == 1 else _with_shape(array, (math.prod(shape),))
        return Tensor(shape, dense_encoding(len(shape)), [values], is_writable=True)

    def _sparse(
        self, shape: tuple[int, ...], encoding: Encoding, buffers: list[Any], sizes: Sequence[int]
    ) -> Tensor:
        # The buffers of a tensor with batches are always full.
        in_use = (
            each if len(each.shape) > 1 else _with_shape(each, (size,))
            for each, size in zip(buffers, sizes, strict=True)
        )
        return Tensor(shape, encoding, list(in_use))


def _with_shape(array: DeviceArray, shape: tuple[int, ...]) -> DeviceArray:
    return DeviceArray(array.device, array.address, shape, array.dtype, array.owner)
