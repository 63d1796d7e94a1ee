"""The same few operations on CuPy's and PyTorch's arrays."""

import importlib
import importlib.util
from collections.abc import Callable
from typing import Any, NamedTuple


class Library(NamedTuple):
    dense: Callable[[Any], Any]
    csr: Callable[[Any], Any]
    """It does not check the indices of the SciPy matrix."""
    values: Callable[[Any], Any]
    from_dlpack: Callable[[Any], Any]
    to_numpy: Callable[[Any], Any]
    address: Callable[[Any], int]
    new_stream: Callable[[], Any]


def installed() -> dict[str, Callable[[], Library]]:
    libraries = {"cupy": _cupy, "torch": _torch}
    return {name: make for name, make in libraries.items() if importlib.util.find_spec(name)}


def _cupy() -> Library:
    cupy, sparse = map(importlib.import_module, ("cupy", "cupyx.scipy.sparse"))

    def csr(matrix: Any) -> Any:
        parts = map(cupy.asarray, (matrix.data, matrix.indices, matrix.indptr))
        return sparse.csr_matrix(tuple(parts), shape=matrix.shape)

    return Library(
        dense=cupy.asarray,
        csr=csr,
        values=lambda matrix: matrix.data,
        from_dlpack=cupy.from_dlpack,
        to_numpy=cupy.asnumpy,
        address=lambda array: array.data.ptr,
        new_stream=lambda: cupy.cuda.Stream(non_blocking=True),
    )


def _torch() -> Library:
    torch = importlib.import_module("torch")

    def dense(array: Any) -> Any:
        return torch.from_numpy(array).cuda()

    def csr(matrix: Any) -> Any:
        parts = map(dense, (matrix.indptr, matrix.indices, matrix.data))
        return torch.sparse_csr_tensor(*parts, size=matrix.shape, check_invariants=False)

    return Library(
        dense=dense,
        csr=csr,
        values=lambda matrix: matrix.values(),
        from_dlpack=torch.from_dlpack,
        to_numpy=lambda array: array.cpu().numpy(),
        address=lambda array: array.data_ptr(),
        new_stream=lambda: torch.cuda.stream(torch.cuda.Stream()),
    )
