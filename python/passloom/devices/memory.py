"""What every device offers, and an array that lies on one."""

import math
import weakref
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np


class Device(Protocol):
    """Its work runs in the order in which it is asked for."""

    @property
    def name(self) -> str:
        """As users spell it: "cuda" or "vulkan"."""

    def allocate(self, size: int) -> int:
        """The address of `size` bytes, which may be 0. Raises MemoryError if there is no room."""

    def release(self, address: int) -> None:
        """Work that was asked for earlier may still use the memory."""

    def copy(self, target: int, source: int, size: int) -> None:
        """Either may be the host's memory, which is free for other uses when this returns."""

    def synchronize(self) -> None: ...


@dataclass(frozen=True, eq=False)
class DeviceArray:
    """Its elements follow each other in row-major order."""

    device: Device
    address: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    owner: object
    """What keeps the memory alive."""

    @staticmethod
    def empty(device: Device, shape: tuple[int, ...], dtype: np.dtype[Any]) -> "DeviceArray":
        memory = Allocation(device, device.allocate(math.prod(shape) * dtype.itemsize))
        return DeviceArray(device, memory.address, shape, dtype, memory)

    @staticmethod
    def upload(device: Device, array: np.ndarray[Any, Any]) -> "DeviceArray":
        array = np.require(array, array.dtype.newbyteorder("="), ["C"])
        memory = Allocation(device, device.allocate(array.nbytes))
        if array.size:
            device.copy(memory.address, array.ctypes.data, array.nbytes)
        return DeviceArray(device, memory.address, array.shape, array.dtype, memory)

    def copy(self) -> "DeviceArray":
        memory = Allocation(self.device, self.device.allocate(self.nbytes))
        if self.size:
            self.device.copy(memory.address, self.address, self.nbytes)
        return replace(self, address=memory.address, owner=memory)

    def download(self) -> np.ndarray[Any, Any]:
        array = np.empty(self.shape, self.dtype)
        if array.size:
            self.device.copy(array.ctypes.data, self.address, array.nbytes)
        return array

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize


class Allocation:
    """Takes over memory from `Device.allocate`, and releases it when nothing refers to it."""

    def __init__(self, device: Device, address: int) -> None:
        self.address = address
        # At exit the driver may have shut down already.
        weakref.finalize(self, device.release, address).atexit = False
