"""Where data lies, and its buffers on a device."""

import logging
from dataclasses import replace

from passloom.devices.memory import Device, DeviceArray
from passloom.devices.names import device_named
from passloom.storage import conversion
from passloom.storage.arrays import Array, DType, convert
from passloom.storage.tensors import Tensor, frozen_copy
from passloom_plugin.formats.encoding import Encoding
from passloom_plugin.formats.layout import layout_of

_log = logging.getLogger("passloom")


def device_of(data: object) -> Device | None:
    """None for what is on the host."""
    return data._device if isinstance(data, Tensor) else None


def as_tensor(data: object, dtype: DType | None = None) -> Tensor:
    """A validated tensor where `data` is, perhaps in its memory. Repeats add up in `dtype`."""
    return data if isinstance(data, Tensor) else conversion.as_tensor(data, dtype)


def tensor(data: object, *, device: str | None = None, copy: bool = True) -> Tensor:
    """An immutable, validated copy of a sparse array, or of anything that NumPy can read.

    Passing it to a kernel again checks and copies nothing. Later changes to `data` do not reach it.
    It is on `device`, "cpu" or "cuda", or else where `data` is. With `copy=False` it shares the
    memory of `data` if it can, and `data` must then not change.
    """
    target = device_of(data) if device is None else device_named(device)
    view = as_tensor(data)
    if view is data or not copy or view._device is not target:
        return view._on(target)
    if target is None:
        return frozen_copy(view.shape, view._encoding, view._buffers)
    return Tensor(view.shape, view._encoding, [each.copy() for each in view._buffers])


def buffers_on(
    device: Device, tensor: Tensor, encoding: Encoding | None, dtype: DType
) -> tuple[DeviceArray, ...]:
    """The tensor's own if they serve, and else copies that it keeps. No encoding means dense."""
    if (buffers := tensor._placed.get((device, encoding, dtype))) is None:
        is_ready = tensor._device is device and _is_stored_as(tensor, encoding, dtype)
        buffers = tensor._buffers if is_ready else _through_host(device, tensor, encoding, dtype)
        if encoding is None and buffers[0].shape != tensor.shape:
            buffers = (replace(buffers[0], shape=tensor.shape),)
        tensor._placed[device, encoding, dtype] = buffers
    return buffers


def _is_stored_as(tensor: Tensor, encoding: Encoding | None, dtype: DType) -> bool:
    if tensor.dtype != dtype:
        return False
    if encoding is None:
        return tensor._is_dense()
    return conversion.serves(tensor._encoding, encoding) and all(
        8 * buffer.dtype.itemsize == (field.width or 64)
        for buffer, field in zip(tensor._buffers[:-1], layout_of(encoding).fields, strict=False)
    )


def _through_host(
    device: Device, tensor: Tensor, encoding: Encoding | None, dtype: DType
) -> tuple[DeviceArray, ...]:
    host = tensor._on(None)
    arrays: tuple[Array, ...]
    if encoding is None:
        arrays = (convert(host._dense(), dtype),)
    else:
        arrays = conversion.stored_as(host, encoding, dtype)._buffers
    unchanged = {}
    if tensor._device is device:
        _log.warning("remark: %r is converted on the CPU, as a kernel needs another form", tensor)
        unchanged = dict(zip(map(id, host._buffers), tensor._buffers, strict=True))
    return tuple(unchanged.get(id(each)) or DeviceArray.upload(device, each) for each in arrays)
