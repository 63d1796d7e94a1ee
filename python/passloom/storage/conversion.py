"""Brings an operand into the format that a signature declares, copying only what differs."""

from dataclasses import replace
from itertools import takewhile
from typing import Any

import numpy as np
import scipy.sparse

from passloom.storage.arrays import (
    Array,
    DType,
    check_addressable,
    convert,
    convert_indices,
    numeric_array,
    subscript,
)
from passloom.storage.foreign import adopt, untracked
from passloom.storage.packing import pack
from passloom.storage.row_packing import pack_rows, packs_by_rows
from passloom.storage.scipy_formats import (
    block_shape,
    from_scipy,
    scipy_format,
    to_blocks,
    to_scipy,
)
from passloom.storage.tensors import Tensor, dense_encoding, resident_error
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.formats.encoding import Encoding
from passloom_plugin.formats.layout import layout_of
from passloom_plugin.formats.named import CSR_LEVELS

_COLUMNS_PER_ENTRY = 64


def host_tensor(data: Any, dtype: DType | None = None) -> Tensor:
    """A validated tensor, perhaps in `data`'s memory. Repeats add up in `dtype` or wider."""
    if isinstance(data, Tensor):
        if data._device:
            raise resident_error(data.device)
        return untracked(data)
    if scipy.sparse.issparse(data := adopt(data)):
        return from_scipy(data, dtype)
    array = numeric_array(data)
    return Tensor(array.shape, dense_encoding(array.ndim), [array.reshape(-1)])


def stored_as(tensor: Tensor, encoding: Encoding, dtype: DType) -> Tensor:
    if (converted := tensor._converted.get((encoding, dtype))) is None:
        *indices, values = _restructured(tensor, encoding)
        fields = layout_of(encoding).fields
        buffers = [
            convert_indices(buffer, field.width or 0, field.name)
            for buffer, field in zip(indices, fields, strict=False)
        ]
        buffers = list(map(_contiguous, [*buffers, _values_as(values, dtype, tensor)]))
        converted = tensor._converted[encoding, dtype] = Tensor(tensor.shape, encoding, buffers)
    return converted


def _values_as(values: Array, dtype: DType, source: Tensor) -> Array:
    try:
        return convert(values, dtype)
    except PassloomError:  # Say it again, with coordinates in place of a position in a buffer.
        coordinates, entries = source._entries()
        convert(entries, dtype, place=lambda at: subscript(each[at] for each in coordinates))
        raise


def _restructured(tensor: Tensor, encoding: Encoding) -> tuple[Array, ...]:
    if serves(tensor._encoding, encoding):
        return tensor._buffers
    encoding.check_blocks(tensor.shape)
    leading = zip(encoding.levels, encoding.axes or (), strict=False)
    full = takewhile(lambda pair: pair[0].is_full, leading)
    check_addressable([axis.size(tensor.shape) for _, axis in full], np.dtype(np.int64))
    csr = to_scipy(tensor) if tensor._encoding.levels == CSR_LEVELS else None
    if csr is not None and packs_by_rows(encoding):
        return tuple(pack_rows(encoding, csr))
    name = scipy_format(encoding)
    if (
        tensor.ndim == 2
        and name in ("csr", "csc", "bsr")
        # SciPy finds the blocks with a buffer for each of their columns.
        and (name != "bsr" or tensor.shape[1] <= _COLUMNS_PER_ENTRY * (tensor.nnz + 1))
        and (array := to_scipy(tensor)) is not None
    ):
        # SciPy converts in linear time, where packing has to sort.
        array = array.copy()
        if name == "bsr":
            array = to_blocks(to_scipy(from_scipy(array.tocsr())), block_shape(encoding))
        else:
            array = array.asformat(name)
        return from_scipy(array)._buffers
    coordinates, values = tensor._entries()
    if tensor._encoding.pads:
        is_entry = values != 0  # These formats pad with zeros that were never entries.
        coordinates, values = [each[is_entry] for each in coordinates], values[is_entry]
    return tuple(pack(tensor.shape, encoding, coordinates, values))


def serves(given: Encoding, wanted: Encoding) -> bool:
    """Whether buffers in one encoding are valid in the other, but for their index widths."""
    if given.narrow != wanted.narrow:
        return False
    return given.levels == wanted.levels or (
        len(given.levels) == len(wanted.levels)
        and all(
            other in (level, replace(level, ordered=False))
            for level, other in zip(given.levels, wanted.levels, strict=True)
        )
    )


def _contiguous(buffer: Array) -> Array:
    return buffer if buffer.flags.carray else np.require(buffer, requirements=["C", "A"])
