"""A builder for each op of the `loom` dialect.

`after=None` builds the synchronous form. A list of tokens, even an empty one, builds the
asynchronous form, whose last result is its token.
"""

from collections.abc import Sequence
from typing import Literal

from mlir import ir

from passloom_plugin.core.building import Value, create
from passloom_plugin.dialects.handle_types import HandleType, Kind, token_type

After = Sequence[Value] | None
Transpose = Literal["none", "transpose", "conjugate"]


def build(
    name: str, operands: Sequence[Value], types: Sequence[ir.Type], after: After, *modes: str
) -> ir.Operation:
    attributes = {
        f"transpose_{of}": ir.StringAttr.get(mode) for of, mode in zip("ab", modes, strict=False)
    }
    results = [*types] if after is None else [*types, token_type()]
    return create(f"loom.{name}", [*(after or ()), *operands], results, regions=0, **attributes)


def _handle(kind: Kind, values: Value, format: str | None = None) -> list[ir.Type]:
    return [HandleType(kind, ir.ShapedType(values.type).element_type, format).get()]


def create_env(*, after: After = None) -> ir.Operation:
    return build("create_env", [], [HandleType(Kind.ENV).get()], after)


def create_dnvec(values: Value, size: Value, *, after: After = None) -> ir.Operation:
    return build("create_dnvec", [values, size], _handle(Kind.DNVEC, values), after)


def create_dnmat(
    values: Value, rows: Value, columns: Value, *, after: After = None
) -> ir.Operation:
    return build("create_dnmat", [values, rows, columns], _handle(Kind.DNMAT, values), after)


def create_spmat(
    format: Literal["csr", "csc", "coo"],
    sizes: tuple[Value, Value, Value],
    indices: tuple[Value, Value],
    values: Value,
    *,
    after: After = None,
) -> ir.Operation:
    """`sizes` are rows, columns and entries; `indices` are the format's two buffers."""
    types = _handle(Kind.SPMAT, values, format)
    return build(f"create_{format}", [*sizes, *indices, values], types, after)


def destroy(handle: Value, *, after: After = None) -> ir.Operation:
    """The destroy op for the handle's kind."""
    type = HandleType.of(handle.type)
    if type is None:
        raise TypeError(f"expected a loom handle, got {handle.type}")
    return build(f"destroy_{type.kind.value}", [handle], [], after)


def spmat_size(matrix: Value, *, after: After = None) -> ir.Operation:
    return build("spmat_size", [matrix], [ir.IndexType.get()] * 3, after)


def set_csr_buffers(
    matrix: Value, positions: Value, coordinates: Value, values: Value, *, after: After = None
) -> ir.Operation:
    return build("set_csr_buffers", [matrix, positions, coordinates, values], [], after)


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
        self._modes = [transpose_a, transpose_b]

    def spmv_buffer_size(self, *, after: After = None) -> ir.Operation:
        return build(
            "spmv_buffer_size", self._operands, [ir.IndexType.get()], after, self._modes[0]
        )

    def spmv(self, workspace: Value, *, after: After = None) -> ir.Operation:
        return build("spmv", [*self._operands, workspace], [], after, self._modes[0])

    def spmm_buffer_size(self, *, after: After = None) -> ir.Operation:
        return build("spmm_buffer_size", self._operands, [ir.IndexType.get()], after, *self._modes)

    def spmm(self, workspace: Value, *, after: After = None) -> ir.Operation:
        return build("spmm", [*self._operands, workspace], [], after, *self._modes)

    def sddmm_buffer_size(self, *, after: After = None) -> ir.Operation:
        return build("sddmm_buffer_size", self._operands, [ir.IndexType.get()], after, *self._modes)

    def sddmm(self, workspace: Value, *, after: After = None) -> ir.Operation:
        return build("sddmm", [*self._operands, workspace], [], after, *self._modes)

    def spgemm(self, *, after: After = None) -> ir.Operation:
        return build("spgemm", self._operands, [], after, *self._modes)

    def spgemm_copy(self, *, after: After = None) -> ir.Operation:
        return build("spgemm_copy", [self._operands[0], self._operands[-1]], [], after)
