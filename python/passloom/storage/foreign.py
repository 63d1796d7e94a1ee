"""Views the arrays of PyTorch and pydata/sparse as SciPy's or NumPy's, and knows CuPy's.

None of the packages is imported here: whoever has one of its arrays has imported it already.
"""

import functools
import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from passloom.devices.cuda import dlpack
from passloom.storage.arrays import Array
from passloom.storage.scipy_formats import unchecked
from passloom.storage.tensors import Tensor, resident_error
from passloom.storage.validation import check_compressed, check_coordinates
from passloom_plugin.core.errors import PassloomError


def is_torch(data: object) -> bool:
    return isinstance(data, getattr(sys.modules.get("torch"), "Tensor", ()))


def is_cupy_dense(data: object) -> bool:
    return isinstance(data, getattr(sys.modules.get("cupy"), "ndarray", ()))


def is_cupy_sparse(data: object) -> bool:
    module = sys.modules.get("cupyx.scipy.sparse")
    return module is not None and bool(module.issparse(data))


def is_on_gpu(data: Any) -> bool:
    """Whether it is another library's array in CUDA's memory."""
    if isinstance(data, np.ndarray | Tensor):
        return False
    if is_torch(data):  # DLPack has no number for some of its devices.
        return bool(data.is_cuda)
    return dlpack.is_on_gpu(data) or is_cupy_sparse(data)


def adopt(data: Any) -> Any:
    """Anything else comes back as it is. The indices of the result are yet to be checked."""
    if is_torch(data) and not data.is_cuda:
        try:
            refuse_gradient(data)
            return _from_torch(data)
        except (TypeError, RuntimeError) as error:  # It is on a device, nested or quantized.
            raise PassloomError(f"cannot read this torch tensor: {error}") from None
    if is_on_gpu(data):
        raise resident_error("cuda", 'passloom.tensor(...).to("cpu")')
    if isinstance(data, getattr(sys.modules.get("sparse"), "SparseArray", ())):
        return _from_pydata(data)
    return data


def untracked(tensor: Tensor) -> Tensor:
    """If its values are PyTorch's, a view for one use: they may change, so no form must stay."""
    if not tensor._is_tracked:
        return tensor
    for part in tensor._tracked, tensor._tracked_fill:
        if part is not None:
            refuse_gradient(part)
    return tensor._like(tensor._buffers)


def refuse_gradient(tensor: Any) -> None:
    """Like `tensor.numpy()`, it accepts a parameter under `torch.no_grad()`."""
    torch = sys.modules["torch"]
    is_recorded = tensor.requires_grad and torch.is_grad_enabled()
    unpack_dual = torch.autograd.forward_ad.unpack_dual
    has_tangent = tensor.layout == torch.strided and unpack_dual(tensor).tangent is not None
    if is_recorded or has_tangent:
        raise PassloomError(
            "this torch tensor requires a gradient, which the result would not carry; "
            "pass tensor.detach() if you need none"
        )


def _from_torch(tensor: Any) -> Any:
    tensor = tensor.detach() if tensor.requires_grad else tensor
    if (layout := _name_of(tensor.layout)) == "strided":
        return _numpy(tensor)
    shape = tuple(tensor.shape)
    if layout == "sparse_coo":
        # `indices()` and `values()` refuse a tensor that is not coalesced.
        return _hybrid_coo(shape, list(_numpy(tensor._indices())), _numpy(tensor._values()))
    if not layout.startswith("sparse_"):
        return _numpy(tensor.to_dense())
    name, values = layout.removeprefix("sparse_"), _numpy(tensor.values())
    by_rows = name.endswith("r")
    indptr = _numpy(tensor.crow_indices() if by_rows else tensor.ccol_indices())
    indices = _numpy(tensor.col_indices() if by_rows else tensor.row_indices())
    if len(shape) == 2 and name != "bsc":
        return unchecked(name, shape, data=values, indices=indices, indptr=indptr)

    # SciPy has no batches, dense trailing dimensions or BSC. Torch converts them, unchecked.
    batch_rank = indptr.ndim - 1
    stored, *block = values.shape[batch_rank : batch_rank + (3 if name.startswith("b") else 1)]
    rows, columns = np.floor_divide(shape[batch_rank : batch_rank + 2], block or 1)
    for batch in np.ndindex(shape[:batch_rank]):
        sides = (rows, columns) if by_rows else (columns, rows)
        check_compressed(indptr[batch], indices[batch], stored, sides)
        if not indptr[batch][-1] == len(indices[batch]) == stored:
            raise PassloomError(
                f"indptr ends at {indptr[batch][-1]}, but there are {stored} values"
            )
    return _from_torch(tensor.to_sparse_coo())


@functools.cache
def _name_of(layout: object) -> str:
    return str(layout).removeprefix("torch.")


def plain_values(dense: Any) -> Any:
    """A dense torch tensor in a dtype that NumPy has, with no conjugation or negation pending."""
    if dense.is_floating_point() and dense.itemsize < 4 and str(dense.dtype) != "torch.float16":
        dense = dense.float()  # NumPy lacks bfloat16 and the 8-bit floats. This loses nothing.
    return dense.resolve_conj().resolve_neg()


def _numpy(dense: Any) -> Array:
    try:
        array: Array = dense.numpy()
    except (TypeError, RuntimeError):  # That is seldom, and asking first would double the time.
        array = plain_values(dense).numpy()
    return array


def _hybrid_coo(shape: tuple[int, ...], coordinates: list[Array], values: Array) -> Any:
    """Each value is a dense array, over the dimensions that have no coordinates."""
    if not coordinates:
        return np.asarray(values.sum(axis=0, dtype=values.dtype))
    if inner := values.shape[1:]:
        check_coordinates(coordinates, len(values), shape[: len(coordinates)])
        coordinates = [np.repeat(each, math.prod(inner)) for each in coordinates]
        coordinates += [np.tile(each.ravel(), len(values)) for each in np.indices(inner)]
    return _coo(shape, coordinates, values.reshape(-1))


def _from_pydata(array: Any) -> Any:
    shape = tuple(map(int, array.shape))
    if not shape:
        return np.asarray(array.todense())
    if array.fill_value != 0:
        raise PassloomError(
            f"its fill value is {array.fill_value}, but an absent entry counts as zero here"
        )
    if hasattr(array, "coords"):
        return _coo(shape, array.coords, array.data)
    if isinstance(array.data, dict):
        coordinates = np.array(list(array.data), np.int64).reshape(-1, len(shape)).T
        return _coo(shape, coordinates, np.array(list(array.data.values()), array.dtype))
    return _from_gcxs(array, shape)


def _from_gcxs(array: Any, shape: tuple[int, ...]) -> Any:
    """GCXS is CSR whose rows run over the compressed axes, and whose columns over the others."""
    if len(shape) == 1:
        return _coo(shape, [array.indices], array.data)
    major = list(map(int, array.compressed_axes))
    if len(shape) == 2:
        name = "csr" if major == [0] else "csc"
        return unchecked(name, shape, data=array.data, indices=array.indices, indptr=array.indptr)
    minor = [axis for axis in range(len(shape)) if axis not in major]
    major_shape, minor_shape = ([shape[axis] for axis in axes] for axes in (major, minor))
    indptr, sides = array.indptr, (math.prod(major_shape), math.prod(minor_shape))
    check_compressed(indptr, array.indices, len(array.data), sides)
    rows = np.repeat(np.arange(sides[0]), np.diff(indptr).astype(np.int64))
    columns = array.indices[: len(rows)].astype(np.int64)
    unravelled = *np.unravel_index(rows, major_shape), *np.unravel_index(columns, minor_shape)
    return _coo(
        shape, [unravelled[at] for at in np.argsort(major + minor)], array.data[: len(rows)]
    )


def _coo(shape: tuple[int, ...], coordinates: Sequence[Array] | Array, values: Array) -> Any:
    return unchecked(
        "coo", shape, data=values, coords=tuple(coordinates), has_canonical_format=False
    )
