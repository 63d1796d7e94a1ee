"""A memref argument in a device's memory, where a kernel writes to it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from passloom.devices.cuda.dlpack import borrow
from passloom.devices.memory import Device, DeviceArray
from passloom.runtime.arguments import has_strides, row_major_strides
from passloom.runtime.signature import DataType
from passloom.storage.arrays import Array, address_of
from passloom.storage.tensors import Tensor
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.tiles.nvvm.hardware import ALIGNMENT


@dataclass(frozen=True)
class Mirror:
    """A copy of a NumPy array with the same strides. Its first element is at `ALIGNMENT`."""

    array: Array
    span: DeviceArray
    """The bytes from the lowest element to the highest."""
    address: int

    @staticmethod
    def of(array: Array, device: Device) -> "Mirror":
        low, high = byte_bounds(array) if array.size else [address_of(array)] * 2
        before = address_of(array) - low  # More than 0 if a stride is negative.
        lead = -before % ALIGNMENT
        memory = DeviceArray.empty(device, (lead + high - low,), np.dtype(np.uint8))
        span = DeviceArray(device, memory.address + lead, (high - low,), memory.dtype, memory)
        device.copy(span.address, low, high - low)
        return Mirror(array, span, span.address + before)

    def write_back(self) -> None:
        array, span = self.array, self.span
        if array.flags.c_contiguous:
            span.device.copy(address_of(array), self.address, array.nbytes)
        else:  # The gaps between the elements may belong to another argument.
            before = self.address - span.address
            array[...] = np.ndarray(
                array.shape, array.dtype, span.download(), before, array.strides
            )


def is_same_view(first: Array, second: Array) -> bool:
    return first.__array_interface__ == second.__array_interface__


def mirror_among(mirrors: list[Mirror], array: Array, device: Device) -> Mirror:
    """The array's mirror, which is added if there is none yet."""
    for mirror in mirrors:
        if is_same_view(array, mirror.array):
            return mirror
        if np.shares_memory(array, mirror.array):
            raise PassloomError(
                "it overlaps an earlier memref, and a device would get a copy of each"
            )
    mirrors.append(Mirror.of(array, device))
    return mirrors[-1]


def resident_buffer(argument: Any, declared: DataType) -> DeviceArray:
    """The memory of an argument that is on the GPU already."""
    if isinstance(argument, Tensor):
        if not argument._is_writable:
            raise PassloomError(
                "a memref is written in place, but this Tensor is immutable: pass a dense result "
                'of a kernel or of einsum, such as the copy einsum("...->...", x)'
            )
        array: DeviceArray = replace(argument._buffers[0], shape=argument.shape)
    elif hasattr(argument, "__dlpack__"):
        array = borrow(argument, to_write=True)
    else:
        raise PassloomError("a memref is written in place, so it takes a dense array")
    if array.dtype != declared.dtype:
        raise PassloomError(
            f"a memref is written in place, so it takes a {declared.dtype} array, "
            f"not dtype {array.dtype}"
        )
    declared.check_shape(shape := array.shape)
    if declared.strides and not has_strides(shape, row_major_strides(shape), 1, declared.strides):
        raise PassloomError(f"a memref is written in place, but the strides do not fit {declared}")
    return array


def overlap(first: DeviceArray, second: DeviceArray) -> bool:
    end = min(first.address + first.nbytes, second.address + second.nbytes)
    return max(first.address, second.address) < end
