"""A library that needs no GPU. SciPy computes; "device" memory is separate, and starts as NaN."""

import bisect
import ctypes
from typing import Any

import numpy as np
import scipy.sparse

from passloom.runtime.library.backend import Handle, ProductCall
from passloom.storage.arrays import Array, DType, address_of
from passloom.storage.conversion import host_tensor
from passloom_plugin.core.errors import PassloomError

_WORKSPACE = 64  # Not zero, so that a program that ignores the size query fails here too.


class Host:
    """Both the device and its library."""

    name = "host"

    def __init__(self) -> None:
        self._memory: dict[int, Array] = {}
        self._starts: list[int] = []

    def allocate(self, size: int) -> int:
        memory = np.full(size + 1, 0xFF, np.uint8)  # One more, for an address of its own.
        self._memory[address := address_of(memory)] = memory
        bisect.insort(self._starts, address)
        return address

    def release(self, address: int) -> None:
        self._starts.remove(address)
        del self._memory[address]

    def copy(self, target: int, source: int, size: int) -> None:
        for address in filter(self._holder, (target, source)):
            self._view(address, size, np.dtype(np.uint8))
        ctypes.memmove(target, source, size)

    def synchronize(self) -> None:
        """Every op is done when it returns."""

    def create(self, handle: Handle) -> None:
        if handle.kind != "env":
            self._buffers(handle)

    rebind = create

    def destroy(self, handle: Handle) -> None:
        handle.pending = None

    def workspace_size(self, product: ProductCall) -> int:
        return _WORKSPACE

    def multiply(self, product: ProductCall, workspace: int) -> None:
        self._view(workspace, _WORKSPACE, np.dtype(np.uint8))
        a, b = self._factors(product)
        if product.name == "sddmm":
            pattern = self._matrix(product.c).tocoo(copy=False)
            result = np.einsum("ek,ke->e", a[pattern.row], b[:, pattern.col])
        else:
            result = a @ b
        values = self._buffers(product.c)[-1]
        alpha, beta = product.scalars
        values[:] = alpha * result + (beta * values if beta else 0)

    def spgemm(self, product: ProductCall) -> int:
        a, b = self._factors(product)
        result = product.scalars[0] * (a @ b)
        product.c.pending = result.tocsr().sorted_indices()
        return int(result.nnz)

    def spgemm_copy(self, matrix: Handle) -> None:
        result = matrix.pending
        for buffer, source in zip(
            self._buffers(matrix), (result.indptr, result.indices, result.data), strict=True
        ):
            buffer[:] = source

    def _factors(self, product: ProductCall) -> list[Any]:
        matrices = map(self._matrix, (product.a, product.b))
        return [
            matrix if mode == "none" else matrix.T if mode == "transpose" else matrix.T.conj()
            for matrix, mode in zip(matrices, product.modes, strict=True)
        ]

    def _matrix(self, handle: Handle) -> Any:
        *indices, values = self._buffers(handle)
        if handle.format is None:
            return values
        parts = (values, tuple(indices)) if handle.format == "coo" else (values, *indices[::-1])
        try:
            matrix = getattr(scipy.sparse, f"{handle.format}_array")(parts, shape=handle.shape)
            host_tensor(matrix)
        except (ValueError, PassloomError) as error:
            raise PassloomError(f"the device buffers are no valid sparse matrix: {error}") from None
        return matrix

    def _buffers(self, handle: Handle) -> list[Array]:
        if handle.pitch is not None:
            (rows, columns), size = handle.shape, handle.dtype.itemsize
            span = self._view(handle.values, (rows - 1) * handle.pitch + columns, handle.dtype)
            return [np.ndarray(handle.shape, handle.dtype, span, 0, (handle.pitch * size, size))]
        if handle.format is None:
            return [self._view(handle.values, handle.size, handle.dtype).reshape(handle.shape)]
        major = (
            handle.entries if handle.format == "coo" else handle.shape[handle.format == "csc"] + 1
        )
        addresses, types = (*handle.indices, handle.values), (*handle.index_types, handle.dtype)
        return list(map(self._view, addresses, (major, handle.entries, handle.entries), types))

    def _holder(self, address: int) -> int | None:
        at = bisect.bisect_right(self._starts, address)
        start = self._starts[at - 1] if at else None
        return start if start and address < start + len(self._memory[start]) else None

    def _view(self, address: int, count: int, dtype: DType) -> Array:
        start = self._holder(address)
        if start is None:
            raise PassloomError("a buffer is not device memory: use gpu.alloc and gpu.memcpy")
        rest, size = self._memory[start][address - start : -1], count * dtype.itemsize
        if not 0 <= size <= len(rest):
            raise PassloomError(f"a device buffer has {len(rest)} bytes, but {size} are needed")
        return rest[:size].view(dtype)
