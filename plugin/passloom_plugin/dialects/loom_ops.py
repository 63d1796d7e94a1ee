"""The types and ops of the `loom` dialect, version 1.

After a change, save what `Loom.irdl()` gives as `loom.irdl.mlir`.
"""

from collections.abc import Sequence
from typing import Any, Literal, TypeVar

from mlir.ir import DictAttr, IndexType, MemRefType, RankedTensorType

from passloom_plugin.dialects.declaring.dialect import Dialect
from passloom_plugin.dialects.declaring.fields import Operand, Region, Result
from passloom_plugin.dialects.declaring.operations import Trait

T = TypeVar("T")
Index = IndexType[()]
Token = Literal["!gpu.async.token"]
Tile = Literal["!gpu.mma_matrix<...>"]
Mode = Literal['"none"', '"transpose"', '"conjugate"']


class Loom(Dialect, name="loom"):
    """The `loom` dialect, version 1. Stock MLIR reads it: mlir-opt --irdl-file=loom.irdl.mlir"""


class Env(Loom.Type, name="env"):
    """The library's state."""


class DnVec(Loom.Type, name="dnvec"):
    element: Any


class DnMat(Loom.Type, name="dnmat"):
    """Row-major, with no gaps between the rows."""

    element: Any


class SpMat(Loom.Type, name="spmat"):
    """A value that may hold matrices of several formats has the format "any"."""

    element: Any
    format: Literal['"csr"', '"csc"', '"coo"', '"any"']


class FormatAttr(Loom.Attribute, name="format"):
    """The encoding of a sparse tensor with a level that upstream's cannot spell."""

    fields: DictAttr


Csr = SpMat[T, Literal['"csr"', '"any"']]
Csc = SpMat[T, Literal['"csc"', '"any"']]
Coo = SpMat[T, Literal['"coo"', '"any"']]


class HandleOp(Loom.Operation):
    """With a token as its last result, it is asynchronous. Else it is done before the next op."""

    dependencies: Sequence[Operand[Token]]


class CreateEnvOp(HandleOp, name="create_env"):
    env: Result[Env]
    token: Result[Token] | None


class CreateDnVecOp(HandleOp, name="create_dnvec"):
    values: Operand[MemRefType]
    size: Operand[Index]
    vector: Result[DnVec]
    token: Result[Token] | None


class CreateDnMatOp(HandleOp, name="create_dnmat"):
    values: Operand[MemRefType]
    rows: Operand[Index]
    columns: Operand[Index]
    matrix: Result[DnMat]
    token: Result[Token] | None


class _CreateSparse(HandleOp):
    rows: Operand[Index]
    columns: Operand[Index]
    entries: Operand[Index]


class _CreateCompressed(_CreateSparse):
    positions: Operand[MemRefType]
    coordinates: Operand[MemRefType]
    values: Operand[MemRefType]


class CreateCsrOp(_CreateCompressed, name="create_csr"):
    matrix: Result[Csr]
    token: Result[Token] | None


class CreateCscOp(_CreateCompressed, name="create_csc"):
    matrix: Result[Csc]
    token: Result[Token] | None


class CreateCooOp(_CreateSparse, name="create_coo"):
    row_coordinates: Operand[MemRefType]
    column_coordinates: Operand[MemRefType]
    values: Operand[MemRefType]
    matrix: Result[Coo]
    token: Result[Token] | None


class _Command(HandleOp):
    token: Result[Token] | None


class DestroyEnvOp(_Command, name="destroy_env"):
    env: Operand[Env]


class DestroyDnVecOp(_Command, name="destroy_dnvec"):
    vector: Operand[DnVec]


class DestroyDnMatOp(_Command, name="destroy_dnmat"):
    matrix: Operand[DnMat]


class DestroySpMatOp(_Command, name="destroy_spmat"):
    matrix: Operand[SpMat]


class SpMatSizeOp(HandleOp, name="spmat_size"):
    matrix: Operand[SpMat]
    rows: Result[Index]
    columns: Result[Index]
    entries: Result[Index]
    token: Result[Token] | None


class SetCsrBuffersOp(_Command, name="set_csr_buffers"):
    """Points the matrix at other buffers."""

    matrix: Operand[Csr]
    positions: Operand[MemRefType]
    coordinates: Operand[MemRefType]
    values: Operand[MemRefType]


class _Product(HandleOp):
    env: Operand[Env]
    alpha: Operand[T]
    transpose_a: Mode = "none"


class _SpMV(_Product):
    a: Operand[SpMat[T, Any]]
    x: Operand[DnVec[T]]
    beta: Operand[T]
    y: Operand[DnVec[T]]


class SpMVBufferSizeOp(_SpMV, name="spmv_buffer_size"):
    """The bytes of workspace that spmv needs for these operands."""

    bytes: Result[Index]
    token: Result[Token] | None


class SpMVOp(_SpMV, name="spmv"):
    """y = alpha op(a) x + beta y"""

    workspace: Operand[MemRefType]
    token: Result[Token] | None


class _SpMM(_Product):
    a: Operand[SpMat[T, Any]]
    b: Operand[DnMat[T]]
    beta: Operand[T]
    c: Operand[DnMat[T]]
    transpose_b: Mode = "none"


class SpMMBufferSizeOp(_SpMM, name="spmm_buffer_size"):
    bytes: Result[Index]
    token: Result[Token] | None


class SpMMOp(_SpMM, name="spmm"):
    """c = alpha op(a) op(b) + beta c"""

    workspace: Operand[MemRefType]
    token: Result[Token] | None


class _SDDMM(_Product):
    a: Operand[DnMat[T]]
    b: Operand[DnMat[T]]
    beta: Operand[T]
    c: Operand[SpMat[T, Any]]
    transpose_b: Mode = "none"


class SDDMMBufferSizeOp(_SDDMM, name="sddmm_buffer_size"):
    bytes: Result[Index]
    token: Result[Token] | None


class SDDMMOp(_SDDMM, name="sddmm"):
    """c = alpha op(a) op(b) + beta c, at the stored entries of c only."""

    workspace: Operand[MemRefType]
    token: Result[Token] | None


class SpGEMMOp(_Product, name="spgemm"):
    """Holds alpha op(a) op(b) + beta c for spgemm_copy. spmat_size of c then counts its entries."""

    a: Operand[SpMat[T, Any]]
    b: Operand[SpMat[T, Any]]
    beta: Operand[T]
    c: Operand[Csr]
    transpose_b: Mode = "none"
    token: Result[Token] | None


class SpGEMMCopyOp(_Command, name="spgemm_copy"):
    """Writes what the last spgemm on c computed into the buffers of c."""

    env: Operand[Env]
    c: Operand[Csr]


class PositionOp(Loom.Operation, name="position"):
    """Where the entry of a sparse iterator is stored in its level."""

    iterator: Operand  # `mlir-opt --irdl-file` would not know the sparse dialect yet.
    position: Result[Index]


class WindowOp(Loom.Operation, name="window", traits=[Trait.Pure]):
    """The part of an iteration space whose first coordinate lies from start to before stop."""

    space: Operand[T]
    start: Operand[Index]
    stop: Operand[Index]
    part: Result[T]


class SlotCountOp(Loom.Operation, name="slot_count", traits=[Trait.Pure]):
    """A bound on the coordinates in the first level of an iteration space, in constant time."""

    space: Operand[T]
    count: Result[Index]


class ViewOp(Loom.Operation, name="view", traits=[Trait.Pure]):
    """A tensor in a #loom.format, as one of upstream's with the same entries. Loops can read it."""

    tensor: Operand[RankedTensorType]
    view: Result[RankedTensorType]


class TileMapOp(Loom.Operation, name="tile_map", traits=[Trait.NoMemoryEffect]):
    """Applies its region to each element of some tiles of one type."""

    tiles: Sequence[Operand[Tile]]
    result: Result[Tile]
    body: Region
