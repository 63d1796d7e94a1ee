"""What a plan needs to know of an argument, without reading or copying its entries."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse

from passloom.array.graph.formats import NARROW, WIDE, has_room_for, named_encoding, width_for
from passloom.array.graph.nodes import Sparsity
from passloom.array.graph.numbers import constant, is_special
from passloom.runtime.signature import DTYPES
from passloom.storage.arrays import DType, numeric_array
from passloom.storage.foreign import adopt, is_torch
from passloom.storage.tensors import Tensor
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.formats.encoding import Encoding
from passloom_plugin.formats.layout import FieldKind, layout_of
from passloom_plugin.formats.named import bsr_levels

MALFORMED = (AttributeError, IndexError, TypeError, ValueError)
"""What SciPy raises for an array whose fields someone has replaced."""

_COMPRESSED = {
    getattr(scipy.sparse, name) for name in ("csr_array", "csr_matrix", "csc_array", "csc_matrix")
}
_TORCH = "torch"


@dataclass(frozen=True)
class OperandTraits:
    shape: tuple[int, ...]
    dtype: DType
    encoding: Encoding | None = None
    entries: int = 0
    """Of a sparse operand; rounded, so that similar operands share a plan."""
    fill: Any = 0
    keeps_forms: bool = False

    @staticmethod
    def of(data: Any) -> "OperandTraits":
        if isinstance(data, Tensor) and not data._is_dense():
            traits = _sparse(data.shape, data.dtype, _own_encoding(data), data.nnz)
            # A form has a dense first level, and a copy of the values.
            is_kept = data._keeps_forms and has_room_for(max(data.shape), traits.entries)
            return replace(traits, fill=data.fill_value, keeps_forms=is_kept and not data._device)
        if scipy.sparse.issparse(data := adopt(data)):
            try:
                return _sparse(data.shape, data.dtype, _scipy_encoding(data), data.nnz)
            except MALFORMED as error:
                raise PassloomError(f"it is not a valid {data.format} array: {error}") from None
        dense = data if isinstance(data, Tensor) else numeric_array(data)
        return OperandTraits(dense.shape, _element(dense.dtype))

    @property
    def sparsity(self) -> Sparsity | None:
        if self.encoding is None:
            return None
        fill = constant(self.fill, self.dtype, varies=not is_special(self.fill))
        return Sparsity(self.encoding, fill, self.entries / max(math.prod(self.shape), 1))


def fingerprint(data: Any) -> object:
    """Equal where `OperandTraits.of` is, and quick enough to find and hash on every call."""
    kind = type(data)
    if kind is np.ndarray:
        return data.shape, data.dtype
    if kind is Tensor:
        return data._fingerprint or _tensor_fingerprint(data)
    if kind in _COMPRESSED:
        return kind, data.shape, data.data.dtype, data.indices.itemsize, len(data.data).bit_length()
    if isinstance(data, np.generic | float | complex | None):
        return kind
    if kind is int:
        return kind, data >> 63 not in (0, -1)
    if is_torch(data):
        return _TORCH
    if scipy.sparse.issparse(data := adopt(data)):
        return type(data), data.shape, data.dtype, _scipy_traits(data), int(data.nnz).bit_length()
    return fingerprint(np.asarray(numeric_array(data)))


def _tensor_fingerprint(tensor: Tensor) -> object:
    if tensor._is_tracked:
        tensor._fingerprint = _TORCH
    elif tensor._is_dense():  # On a GPU, each call's result is a new one.
        tensor._fingerprint = tensor.shape, tensor.dtype, tensor.device
    else:
        tensor._fingerprint = f"{OperandTraits.of(tensor)!r} on {tensor.device}"
    return tensor._fingerprint


def _sparse(
    shape: tuple[int, ...], dtype: DType, encoding: Encoding, entries: int
) -> OperandTraits:
    rounded = 3 * 2 ** int(entries).bit_length() // 4
    width = max(encoding.position_width, width_for(rounded))
    return OperandTraits(
        tuple(map(int, shape)), _element(dtype), replace(encoding, position_width=width), rounded
    )


def _element(dtype: DType) -> DType:
    if (native := np.dtype(dtype.name)) not in DTYPES.values():
        raise PassloomError(f"dtype {dtype} is not supported")
    return native


def _scipy_traits(array: Any) -> tuple[int, tuple[int, ...]]:
    """Its index width and its block shape."""
    if array.format not in ("csr", "csc", "bsr", "coo"):
        return width_for(*array.shape), ()
    indices = np.asarray(array.coords[0] if array.format == "coo" else array.indices)
    return WIDE if indices.itemsize > 4 else width_for(*array.shape), np.shape(array.data)[1:]


def _scipy_encoding(array: Any) -> Encoding:
    width, block = _scipy_traits(array)
    if array.format == "bsr":
        height, breadth = block
        if 0 in block:
            raise ValueError(f"its data has the shape {array.data.shape}")
        return Encoding(bsr_levels(height, breadth), width, width)
    is_compressed = array.format in ("csr", "csc") and array.ndim == 2
    return named_encoding(array.format if is_compressed else "coo", array.ndim, width)


def _own_encoding(tensor: Tensor) -> Encoding:
    """With the widths that its buffers have."""
    widths: dict[FieldKind, int] = {}
    for field, buffer in zip(layout_of(tensor._encoding).fields, tensor._buffers, strict=True):
        # The first level's two positions are not worth a kernel of their own.
        if field.kind is FieldKind.COORDINATES or (
            field.kind is FieldKind.POSITIONS and field.levels[0]
        ):
            widths[field.kind] = max(widths.get(field.kind, 0), 8 * buffer.dtype.itemsize)
    width = widths.get(FieldKind.COORDINATES, NARROW)
    encoding = Encoding(tensor._encoding.levels, widths.get(FieldKind.POSITIONS, width), width)
    return _compilable(encoding, tensor.ndim)


def _compilable(encoding: Encoding, rank: int) -> Encoding:
    """`sparse_type` has no n:m levels, nor levels for a block's side of 1."""
    if encoding.axes is None or any(level.stored_per_block for level in encoding.levels):
        return named_encoding("csr" if rank == 2 else "coo", rank, encoding.coordinate_width)
    return encoding
