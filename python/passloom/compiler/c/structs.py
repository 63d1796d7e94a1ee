"""The structs in which C passes arrays. The header and the code both read this one model."""

from typing import NamedTuple

import numpy as np

from passloom.runtime.signature import DataType
from passloom.storage.arrays import DType
from passloom_plugin.formats.layout import Field, layout_of


class Member(NamedTuple):
    """A pointer to elements of `dtype`, an array of `length` int64_t, or one int64_t."""

    name: str
    dtype: DType | None = None
    length: int | None = None


def members_of(array: DataType) -> list[Member]:
    rank = len(array.shape or ())
    members = [Member("sizes", length=rank)] * bool(rank)
    if array.encoding is None:
        strides = [Member("strides", length=rank)] * bool(array.strides)
        return [Member("data", array.dtype), *members, *strides]
    for buffer in buffers_of(array).values():
        members += [buffer, Member(f"{buffer.name}_length")]
    return members


def buffers_of(sparse: DataType) -> dict[Field, Member]:
    assert sparse.encoding is not None
    *indices, values = layout_of(sparse.encoding).fields
    return {field: _indices(field) for field in indices} | {values: Member("values", sparse.dtype)}


def _indices(field: Field) -> Member:
    """Wide indices are signed, as SciPy's and those of most C code are."""
    bits = field.width or 64
    dtype = np.dtype(f"int{bits}" if bits >= 32 else f"uint{bits}")
    return Member(f"{field.kind.value}{field.levels.start}", dtype)
