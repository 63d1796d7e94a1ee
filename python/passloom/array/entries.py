"""A `Tensor`'s entries with other values, in another order of axes, or as SciPy's."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse

from passloom.array.graph.errors import ShapeError, UnsupportedError
from passloom.array.graph.formats import has_room_for, layout, renamed, width_for
from passloom.storage.arrays import aligned_copy, numeric_array
from passloom.storage.conversion import host_tensor, stored_as
from passloom.storage.foreign import is_torch, plain_values
from passloom.storage.residence import as_tensor, device_of, tensor
from passloom.storage.scipy_formats import to_scipy
from passloom.storage.tensors import Tensor, dense_encoding
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.formats.encoding import Axis, Encoding, Level
from passloom_plugin.formats.levels import DENSE
from passloom_plugin.formats.named import CSR_LEVELS


def listed(given: Tensor) -> Tensor:
    """In a format that has one value for each entry, and no padding."""
    if given._encoding.is_upstreams:
        return given
    plain = stored_as(given._on(None), given._encoding.plain, given.dtype)._freeze()
    return plain._like(plain._buffers, given.fill_value)._on(given._device)


def values_shape(given: Tensor) -> tuple[int, ...]:
    """One row for each stored position, with any dense axes below those."""
    if given._is_dense():
        return given.shape
    inner: list[int] = []
    for level in reversed(given._encoding.levels):
        if not level.is_full or level.axis is None or level.axis.within_block:
            break
        inner.insert(0, given.shape[level.axis.dimension])
    return given.nnz // max(math.prod(inner), 1), *inner


def values_of(given: Tensor) -> Any:
    if given._tracked is not None:
        return given._tracked
    shape, buffer = values_shape(plain := listed(given)), plain._buffers[-1]
    if given._device:
        return Tensor(shape, dense_encoding(len(shape)), [buffer])
    view = buffer.reshape(shape)
    view.flags.writeable = False
    return view


def with_values(given: Tensor, values: Any) -> Tensor:
    """It shares the indices. It copies the values, unless they are PyTorch's."""
    model, tracked = listed(given), values if is_torch(values) else None
    if tracked is not None:
        tracked = plain_values(values).contiguous()
        values = tracked.detach() if tracked.is_cuda else tracked.detach().numpy()
    if device_of(values) is not model._device:
        raise PassloomError(f"the values must be on {model.device}, where the tensor is")
    if model._device:
        dense = as_tensor(values) if tracked is not None else tensor(values)
        found, flat = dense.shape, replace(dense._buffers[-1], shape=(math.prod(dense.shape),))
    else:
        found = (array := numeric_array(values)).shape
        flat = (array if tracked is not None else aligned_copy(array)).reshape(-1)
        flat.flags.writeable = False
    if found[: len(own := values_shape(model))] != own:
        raise ShapeError(f"its values have the shape {own}, but these have {found}")
    shape, encoding = (*model.shape, *found[len(own) :]), model._encoding
    if len(shape) > model.ndim:
        if not all(level.unique for level in encoding.levels):
            return with_values(_nested(model), tracked if tracked is not None else values)
        added = (Level(DENSE, Axis(axis)) for axis in range(model.ndim, len(shape)))
        encoding = replace(encoding, levels=(*encoding.levels, *added))
    buffers, fill = [*model._buffers[:-1], flat], model.fill_value
    return Tensor(shape, encoding, buffers, fill_value=fill, tracked=tracked)


def is_tracked_sparse(data: Any) -> bool:
    return bool(data.requires_grad) and str(data.layout) != "torch.strided"


def from_torch(data: Any) -> Tensor:
    """For a sparse torch tensor. PyTorch traces the values back to the user's own."""
    if str(data.layout) in ("torch.sparse_csr", "torch.sparse_csc") and data.ndim == 2:
        pattern, values = as_tensor(data.detach()), data.values()
        if data.is_cuda or np.may_share_memory(pattern._buffers[-1], _numpy(values)):
            return with_values(pattern, values)
    data = data.to_sparse_coo().coalesce()
    coordinates, shape = _numpy(data.indices()), data.shape[: data.sparse_dim()]
    ones = scipy.sparse.coo_array((np.ones(coordinates.shape[1], bool), tuple(coordinates)), shape)
    return with_values(host_tensor(ones.tocsr() if len(shape) == 2 else ones), data.values())


def _numpy(dense: Any) -> Any:
    return plain_values(dense.detach()).numpy()


def _nested(coo: Tensor) -> Tensor:
    """The same entries in the same order, in levels below which dense ones may follow."""
    axes = [axis.dimension for axis in coo._encoding.axes or ()]
    encoding = layout(coo.shape, axes, has_room_for(coo.shape[axes[0]], coo.nnz))
    nested = stored_as(coo._on(None), encoding, coo.dtype)._freeze()
    return nested._like(nested._buffers, coo.fill_value)._on(coo._device)


def transposed(given: Tensor, order: Sequence[int]) -> Tensor:
    """On the same buffers. The tensor keeps it, and so the forms to which kernels convert it."""
    key = "transposed", *order, repr(given._fill), id(given._tracked_fill)
    if (view := given._converted.get(key)) is None:
        encoding = renamed(given._encoding, [list(order).index(n) for n in range(given.ndim)])
        view = given._converted[key] = Tensor(
            tuple(given.shape[axis] for axis in order),
            encoding,
            given._buffers,
            fill_value=given.fill_value,
            tracked=given._tracked,
        )
    return view


def to_csr(given: Tensor) -> Any:
    given._check_fill("tocsr")
    if given.ndim != 2:
        raise UnsupportedError(f"tocsr is for matrices, but this has {given.ndim} dimension(s)")
    host, width = listed(given)._on(None), width_for(*given.shape, given.nnz)
    dtype = np.dtype(np.float32) if host.dtype == np.float16 else host.dtype
    csr = stored_as(host._like(host._buffers), Encoding(CSR_LEVELS, width, width), dtype)
    return to_scipy(csr).copy()
