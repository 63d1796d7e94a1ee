"""Views other libraries' arrays on the GPU as tensors. Only what needs repair visits the host."""

import sys
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from passloom.devices.cuda import dlpack
from passloom.devices.cuda.device import the_device
from passloom.devices.cuda.quick_check import is_canonical
from passloom.devices.memory import DeviceArray
from passloom.storage import foreign
from passloom.storage.arrays import DType
from passloom.storage.conversion import host_tensor
from passloom.storage.scipy_formats import unchecked
from passloom.storage.tensors import Tensor, dense_encoding, remark_on_detour
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.formats.encoding import Encoding
from passloom_plugin.formats.named import CSC_LEVELS, CSR_LEVELS

_OTHER_FORMAT = "only CSR and CSC matrices are read in place"


def from_gpu(data: Any, dtype: DType | None) -> Tensor:
    """A validated tensor, in the memory of `data` if it can be. Repeats add up in `dtype`."""
    if foreign.is_torch(data):
        return _from_torch(data, dtype)
    return _from_cupy(data, dtype) if foreign.is_cupy_sparse(data) else _dense(data)


def _from_torch(tensor: Any, dtype: DType | None) -> Tensor:
    dlpack.require_first_gpu(tensor)
    try:
        foreign.refuse_gradient(tensor)
        tensor, layout = tensor.detach(), str(tensor.layout).removeprefix("torch.")
        if layout == "strided":
            return _dense(tensor)
        if layout == "sparse_csr" and tensor.ndim == 2:
            arrays = tensor.crow_indices(), tensor.col_indices(), tensor.values()
        elif layout == "sparse_csc" and tensor.ndim == 2:
            arrays = tensor.ccol_indices(), tensor.row_indices(), tensor.values()
        else:
            return _uploaded(tensor.cpu(), dtype, _OTHER_FORMAT)
        return _compressed(layout.removeprefix("sparse_"), tuple(tensor.shape), arrays, dtype)
    except sys.modules["torch"].cuda.OutOfMemoryError as error:
        raise MemoryError(str(error)) from None
    except (TypeError, RuntimeError) as error:  # It is nested or quantized.
        raise PassloomError(f"cannot read this torch tensor: {error}") from None


def _from_cupy(matrix: Any, dtype: DType | None) -> Tensor:
    dlpack.require_first_gpu(matrix.data)
    shape = tuple(map(int, matrix.shape))
    if matrix.format in ("csr", "csc") and len(shape) == 2:
        return _compressed(
            matrix.format, shape, (matrix.indptr, matrix.indices, matrix.data), dtype
        )
    try:
        on_host = matrix.get()
    except ValueError as error:
        raise PassloomError(f"it is not a valid {matrix.format} array: {error}") from None
    return _uploaded(on_host, dtype, _OTHER_FORMAT)


def _dense(data: Any) -> Tensor:
    array = _borrow(data)
    flat = replace(array, shape=(array.size,))
    return Tensor(array.shape, dense_encoding(len(array.shape)), [flat])


def _compressed(
    name: str, shape: tuple[int, ...], arrays: Iterable[Any], dtype: DType | None
) -> Tensor:
    indptr, indices, values = map(_borrow, arrays)
    levels, sides = (CSR_LEVELS, shape) if name == "csr" else (CSC_LEVELS, shape[::-1])
    if values.shape == indices.shape and is_canonical(indptr, indices, *sides):
        return Tensor(shape, Encoding(levels), [indptr, indices, values])
    fields = {"indptr": indptr, "indices": indices, "data": values}
    on_host = unchecked(name, shape, **{field: each.download() for field, each in fields.items()})
    return _uploaded(on_host, dtype, "its indices are not in canonical form")


def _uploaded(on_host: Any, dtype: DType | None, reason: str) -> Tensor:
    tensor = host_tensor(on_host, dtype)._on(the_device())
    remark_on_detour(tensor, reason)
    return tensor


def _borrow(array: Any) -> DeviceArray:
    """The array's own library makes a strided view contiguous, on the GPU."""
    if foreign.is_torch(array):
        array = foreign.plain_values(array).contiguous()
    elif foreign.is_cupy_dense(array) and not array.flags.c_contiguous:
        dlpack.require_first_gpu(array)  # CuPy would copy it to the current one.
        array = array.copy(order="C")
    return dlpack.borrow(array)
