"""The `loom` ops on handles, with the types of new handles worked out.

`after=None` builds the synchronous form. A list of tokens, even an empty one, builds the
asynchronous form, whose last result is its token.
"""

from collections.abc import Sequence
from typing import Any, Literal

from mlir import ir

from passloom_plugin.core.building import Value, element_type
from passloom_plugin.dialects import loom_ops as loom
from passloom_plugin.dialects.handle_types import HandleType, token_type

After = Sequence[Value] | None
Transpose = Literal["none", "transpose", "conjugate"]


def _build(cls: Any, after: After, *fields: object, **named: object) -> ir.Operation:
    token = None if after is None else token_type()
    return cls(after or (), *fields, token=token, **named).operation  # type: ignore[no-any-return]


def create_env(*, after: After = None) -> ir.Operation:
    return _build(loom.CreateEnvOp, after)


def create_dnvec(values: Value, size: Value, *, after: After = None) -> ir.Operation:
    return _build(loom.CreateDnVecOp, after, values, size, loom.DnVec.get(element_type(values)))


def create_dnmat(
    values: Value, rows: Value, columns: Value, *, after: After = None
) -> ir.Operation:
    of = loom.DnMat.get(element_type(values))
    return _build(loom.CreateDnMatOp, after, values, rows, columns, of)


def create_spmat(
    format: Literal["csr", "csc", "coo"],
    sizes: tuple[Value, Value, Value],
    indices: tuple[Value, Value],
    values: Value,
    *,
    after: After = None,
) -> ir.Operation:
    """`sizes` are rows, columns and entries; `indices` are the format's two buffers."""
    of = loom.SpMat.get(element_type(values), format)
    return _build(loom.Loom.members[f"loom.create_{format}"], after, *sizes, *indices, values, of)


def destroy(handle: Value, *, after: After = None) -> ir.Operation:
    """The destroy op for the handle's kind."""
    type = HandleType.of(handle.type)
    if type is None:
        raise TypeError(f"expected a loom handle, got {handle.type}")
    return _build(loom.Loom.members[f"loom.destroy_{type.kind.value}"], after, handle)


def spmat_size(matrix: Value, *, after: After = None) -> ir.Operation:
    return _build(loom.SpMatSizeOp, after, matrix)


def set_csr_buffers(
    matrix: Value, positions: Value, coordinates: Value, values: Value, *, after: After = None
) -> ir.Operation:
    return _build(loom.SetCsrBuffersOp, after, matrix, positions, coordinates, values)


class Product:
    """`c = alpha op(a) op(b) + beta c`. A size query and its product take the same operands."""

    def __init__(
        self,
        env: Value,
        alpha: Value,
        a: Value,
        b: Value,
        beta: Value,
        c: Value,
        *,
        transpose_a: Transpose = "none",
        transpose_b: Transpose = "none",
    ) -> None:
        self._operands = [env, alpha, a, b, beta, c]
        self._mode = {"transpose_a": transpose_a}
        self._modes = self._mode | {"transpose_b": transpose_b}

    def spmv_buffer_size(self, *, after: After = None) -> ir.Operation:
        return _build(loom.SpMVBufferSizeOp, after, *self._operands, **self._mode)

    def spmv(self, workspace: Value, *, after: After = None) -> ir.Operation:
        return _build(loom.SpMVOp, after, *self._operands, workspace, **self._mode)

    def spmm_buffer_size(self, *, after: After = None) -> ir.Operation:
        return _build(loom.SpMMBufferSizeOp, after, *self._operands, **self._modes)

    def spmm(self, workspace: Value, *, after: After = None) -> ir.Operation:
        return _build(loom.SpMMOp, after, *self._operands, workspace, **self._modes)

    def sddmm_buffer_size(self, *, after: After = None) -> ir.Operation:
        return _build(loom.SDDMMBufferSizeOp, after, *self._operands, **self._modes)

    def sddmm(self, workspace: Value, *, after: After = None) -> ir.Operation:
        return _build(loom.SDDMMOp, after, *self._operands, workspace, **self._modes)

    def spgemm(self, *, after: After = None) -> ir.Operation:
        return _build(loom.SpGEMMOp, after, *self._operands, **self._modes)

    def spgemm_copy(self, *, after: After = None) -> ir.Operation:
        return _build(loom.SpGEMMCopyOp, after, self._operands[0], self._operands[-1])
