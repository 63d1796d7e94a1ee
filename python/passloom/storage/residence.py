"""Where data lies, and its buffers on a device."""

import math
from dataclasses import replace

from passloom.devices.cuda.device import the_device
from passloom.devices.memory import Device, DeviceArray
from passloom.devices.names import device_named, name_of
from passloom.storage import conversion
from passloom.storage.arrays import Array, DType, convert
from passloom.storage.borrowing import from_gpu
from passloom.storage.choosing import choose_format
from passloom.storage.foreign import is_on_gpu, untracked
from passloom.storage.reformatting import reformatted
from passloom.storage.tensors import Tensor, frozen_copy, remark_on_detour
from passloom_plugin.formats.encoding import Encoding
from passloom_plugin.formats.layout import layout_of

_ROWS_PER_ENTRY = 16


def device_of(data: object) -> Device | None:
    """None for what is on the host."""
    if isinstance(data, Tensor):
        return data._device
    return the_device() if is_on_gpu(data) else None


def as_tensor(data: object, dtype: DType | None = None) -> Tensor:
    """A validated tensor where `data` is, perhaps in its memory. Repeats add up in `dtype`."""
    if isinstance(data, Tensor):
        # The forms that a view keeps go with it, before the next write can make them stale.
        return (
            Tensor(data.shape, data._encoding, data._buffers)
            if data._is_writable
            else untracked(data)
        )
    return from_gpu(data, dtype) if is_on_gpu(data) else conversion.host_tensor(data, dtype)


def tensor(
    data: object,
    format: object = None,
    *,
    blocksize: tuple[int, int] | None = None,
    device: str | None = None,
    copy: bool = True,
) -> Tensor:
    """An immutable, validated copy of a sparse array, or of anything that NumPy can read.

    Passing it to a kernel again checks and copies nothing. Later changes to `data` do not reach it.
    It is on `device`, "cpu" or "cuda", or else where `data` is. With `copy=False` it shares the
    memory of `data` if it can, and `data` must then not change.

    `format` is "csr", "csc", "coo", "bsr" (with a `blocksize`), "dcsr", "csf", "dia", "ell" or a
    `LevelFormat`. By default it keeps that of `data`. "auto" is CSR, and beside it the format in
    which products are predicted to be fastest.
    """
    target = device_of(data) if device is None else device_named(device)
    view = as_tensor(data)
    if isinstance(format, str) and format == "auto":
        return _in_best_format(view, blocksize, target)
    if format is not None or blocksize is not None:
        host = view._on(None)
        if (changed := reformatted(host, format, blocksize)) is not host:
            return frozen_copy(changed.shape, changed._encoding, changed._buffers)._on(target)
    if view is data or not copy or view._device is not target:
        return view._on(target)
    if target is None:
        return frozen_copy(view.shape, view._encoding, view._buffers)
    return Tensor(view.shape, view._encoding, [each.copy() for each in view._buffers])


def _in_best_format(
    view: Tensor, blocksize: tuple[int, int] | None, target: Device | None
) -> Tensor:
    """Only a matrix on the host has a choice. CSR would take memory for each of its rows."""
    rows = view.shape[0] if view.ndim == 2 else math.inf
    is_matrix = rows <= _ROWS_PER_ENTRY * max(view.nnz, 1 << 16)
    made = tensor(view, "csr" if is_matrix else None, blocksize=blocksize, device=name_of(target))
    if target is not None:
        return made
    if made is view:  # It may share the caller's memory.
        made = frozen_copy(view.shape, view._encoding, view._buffers)
    if is_matrix:
        choose_format(made)
    return made


def packed_like(result: object, encoding: Encoding) -> Tensor:
    """A kernel's result, in a format that only the host can pack."""
    plain = as_tensor(result)
    return conversion.stored_as(plain._on(None), encoding, plain.dtype)._freeze()._on(plain._device)


def buffers_on(
    device: Device, tensor: Tensor, encoding: Encoding | None, dtype: DType
) -> tuple[DeviceArray, ...]:
    """The tensor's own if they serve, and else copies that it keeps. No encoding means dense."""
    if (buffers := tensor._placed.get((device, encoding, dtype))) is None:
        is_ready = tensor._device is device and not _difference(tensor, encoding, dtype)
        buffers = tensor._buffers if is_ready else _through_host(device, tensor, encoding, dtype)
        if encoding is None and buffers[0].shape != tensor.shape:
            buffers = (replace(buffers[0], shape=tensor.shape),)
        tensor._placed[device, encoding, dtype] = buffers
    return buffers


def _difference(tensor: Tensor, encoding: Encoding | None, dtype: DType) -> str:
    """Why its own buffers do not serve a kernel. Empty if they do."""
    if tensor.dtype != dtype:
        return f"the kernel takes {dtype}"
    if encoding is None:
        return "" if tensor._is_dense() else "the kernel takes it dense"
    if not conversion.serves(tensor._encoding, encoding):
        return "the kernel takes another format"
    for buffer, field in zip(tensor._buffers[:-1], layout_of(encoding).fields, strict=False):
        if (own := 8 * buffer.dtype.itemsize) != (width := field.width or 64):
            return f"its {field.name} have {own} bits, but the kernel takes {width}"
    return ""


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
        remark_on_detour(tensor, _difference(tensor, encoding, dtype))
        unchanged = dict(zip(map(id, host._buffers), tensor._buffers, strict=True))
    return tuple(unchanged.get(id(each)) or DeviceArray.upload(device, each) for each in arrays)
