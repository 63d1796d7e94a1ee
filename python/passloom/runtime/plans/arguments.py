"""Checks each argument as the CPU does, and lays out its buffers on the device."""

from collections.abc import Sequence
from typing import Any

from passloom.devices.memory import Device, DeviceArray
from passloom.runtime.arguments import Bound, binder, descriptor, specifier
from passloom.runtime.buffers import Mirror, mirror_among, resident_buffer
from passloom.runtime.quick_check import QuickCheck
from passloom.runtime.signature import DataType
from passloom.storage.residence import as_tensor, buffers_on, device_of
from passloom.storage.tensors import Tensor


class DeviceBinder:
    """For one parameter. The arrays of what it gives are on the device."""

    def __init__(self, declared: DataType, quick_check: QuickCheck | None) -> None:
        self._declared, self._key = declared, repr(declared)
        self._on_host = binder(declared, quick_check)

    def bind(self, argument: Any, device: Device, mirrors: list[Mirror]) -> Bound:
        """A memref on the host joins `mirrors`."""
        if type(argument) is Tensor and (known := argument._bound.get((device, self._key))):
            return known
        declared = self._declared
        if declared.shape is None:
            return self._on_host(argument)
        if declared.is_buffer:
            return self._bind_buffer(argument, device, mirrors)
        if type(argument) is not Tensor and device_of(argument) is None:
            _, shape, arrays = self._on_host(argument)
            return laid_out(declared, shape, [DeviceArray.upload(device, each) for each in arrays])
        given = as_tensor(argument, declared.dtype)
        declared.check_shape(given.shape)
        buffers = buffers_on(device, given, declared.encoding, declared.dtype)
        bound = given._bound[device, self._key] = laid_out(declared, given.shape, buffers)
        return bound

    def _bind_buffer(self, argument: Any, device: Device, mirrors: list[Mirror]) -> Bound:
        declared = self._declared
        if device_of(argument) is not None:
            resident = resident_buffer(argument, declared)
            return laid_out(declared, resident.shape, [resident])
        _, shape, (array,) = self._on_host(argument)
        mirror = mirror_among(mirrors, array, device)
        base = mirror.address - declared.offset * array.itemsize
        strides = [stride // array.itemsize for stride in array.strides]
        return descriptor(base, declared.offset, shape, strides), shape, (mirror.span,)


def laid_out(declared: DataType, shape: tuple[int, ...], buffers: Sequence[DeviceArray]) -> Bound:
    offset, encoding = declared.offset, declared.encoding
    frame = b""
    for each in buffers:
        frame += descriptor(each.address - offset * each.dtype.itemsize, offset, each.shape)
    if encoding is not None:
        frame += specifier(encoding, shape, buffers)
    return frame, shape, tuple(buffers)
