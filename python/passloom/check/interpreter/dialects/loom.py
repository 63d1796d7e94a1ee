"""The handles of a sparse library: the `loom` dialect, and the gpu ops that it refines."""

import collections
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from passloom.check.interpreter.arrays import Point, inside, points
from passloom.check.interpreter.code import Op
from passloom.check.interpreter.dialects import arith
from passloom.check.interpreter.dialects.gpu import asynchronous
from passloom.check.interpreter.errors import UndefinedBehaviourError
from passloom.check.interpreter.machine import Frame
from passloom.check.interpreter.memory import View
from passloom.check.interpreter.poison import Poison, defined
from passloom.check.interpreter.scalars import Complex, Float
from passloom.check.interpreter.storage import Entry, summed
from passloom.check.interpreter.types import MemRef, Type

# Not zero, so that a program that ignores the size query is found out.
_WORKSPACE_BYTES = 64


@dataclass(eq=False)
class InterpretedHandle:
    """It describes device buffers, and reads them only when a product does."""

    format: str
    """dense, csr, csc or coo; or none, for what is no matrix."""
    element: Type = None
    shape: Point = ()
    count: int = 0
    """Of its values."""
    buffers: Sequence[View] = ()
    """Any indices, and then the values."""
    pending: dict[Point, Any] | None = None
    """What `spgemm` computed for `spgemm_copy` to write."""
    is_destroyed: bool = False

    def live(self) -> "InterpretedHandle":
        if self.is_destroyed:
            raise UndefinedBehaviourError("a handle is used after it was destroyed")
        return self

    def places(self) -> list[Point]:
        """The row and the column of each value. A vector is one column."""
        if self.format == "dense":
            return list(points(self.matrix_shape))
        is_by_column = self.format == "csc"
        minor = list(map(defined, _read(self.buffers[1], self.count)))
        if self.format == "coo":
            major = list(map(defined, _read(self.buffers[0], self.count)))
        else:
            ends = list(map(defined, _read(self.buffers[0], self.shape[is_by_column] + 1)))
            if ends != sorted(ends) or (ends[0], ends[-1]) != (0, self.count):
                raise UndefinedBehaviourError(f"{ends} are no positions of {self.count} entries")
            major = [n for n, span in enumerate(itertools.pairwise(ends)) for _ in range(*span)]
        pairs = zip(minor, major, strict=True) if is_by_column else zip(major, minor, strict=True)
        return [inside(self.shape, pair) for pair in pairs]

    def entries(self) -> list[Entry]:
        return list(zip(self.places(), _read(self.buffers[-1], self.count), strict=True))

    @property
    def matrix_shape(self) -> Point:
        return (*self.shape, 1)[:2]


def _cells(view: View, count: int) -> slice:
    """A library gets a pointer, and takes `count` elements from there."""
    if view.buffer.owner != "device":
        raise UndefinedBehaviourError("a buffer is not device memory")
    if not view.is_contiguous:
        raise UndefinedBehaviourError("a buffer is not contiguous")
    if not 0 <= count <= (size := math.prod(view.shape)):
        raise UndefinedBehaviourError(f"a buffer has {size} elements, but {count} are needed")
    return slice(view.offset, view.offset + count)


def _read(view: View, count: int) -> list[Any]:
    return list(view.buffer.live_cells()[_cells(view, count)])


def _write(view: View, values: Sequence[Any]) -> None:
    view.buffer.live_cells()[_cells(view, len(values))] = values


def _value_type(op: Op) -> Type:
    return [name.type.element for name in op.operands if isinstance(name.type, MemRef)][-1]


# Lifetimes


@asynchronous("loom.create_env", "gpu.spgemm_create_descr")
def create_env(frame: Frame, op: Op) -> InterpretedHandle:
    return InterpretedHandle("none")


@asynchronous("loom.create_dnvec", "loom.create_dnmat", "gpu.create_dn_tensor")
def create_dense(frame: Frame, op: Op, values: View, *shape: int) -> InterpretedHandle:
    return InterpretedHandle("dense", _value_type(op), shape, math.prod(shape), [values])


@asynchronous(
    *(f"{dialect}.create_{each}" for dialect in ("loom", "gpu") for each in ("csr", "csc", "coo"))
)
def create_sparse(
    frame: Frame, op: Op, rows: int, columns: int, count: int, *buffers: View
) -> InterpretedHandle:
    return InterpretedHandle(op.name[-3:], _value_type(op), (rows, columns), count, buffers)


@asynchronous(
    *(f"loom.destroy_{kind}" for kind in ("env", "dnvec", "dnmat", "spmat")),
    *("gpu.destroy_dn_tensor", "gpu.destroy_sp_mat", "gpu.spgemm_destroy_descr"),
)
def destroy(frame: Frame, op: Op, handle: InterpretedHandle) -> None:
    handle.live().is_destroyed = True


@asynchronous("loom.spmat_size", "gpu.spmat_get_size")
def spmat_size(frame: Frame, op: Op, matrix: InterpretedHandle) -> list[int]:
    return [*matrix.live().shape, matrix.count if matrix.pending is None else len(matrix.pending)]


@asynchronous("loom.set_csr_buffers", "gpu.set_csr_pointers")
def set_csr_buffers(frame: Frame, op: Op, matrix: InterpretedHandle, *buffers: View) -> None:
    matrix.count, matrix.buffers = spmat_size(frame, op, matrix)[-1], buffers


# Products


@dataclass
class InterpretedProduct:
    """alpha op(a) op(b) + beta c"""

    op: Op
    alpha: Any
    a: InterpretedHandle
    b: InterpretedHandle
    beta: Any
    c: InterpretedHandle

    def __post_init__(self) -> None:
        handles = self.a.live(), self.b.live(), self.c.live()
        if len({each.element for each in handles}) > 1:
            raise UndefinedBehaviourError("the element types of the operands differ")
        left, right = (
            handle.matrix_shape[:: 1 if self._mode(side) == "none" else -1]
            for handle, side in ((self.a, "a"), (self.b, "b"))
        )
        if left[1] != right[0] or self.c.matrix_shape != (left[0], right[1]):
            raise UndefinedBehaviourError(f"cannot multiply {left} by {right} into {self.c.shape}")

    @staticmethod
    def of(op: Op, operands: Sequence[Any]) -> "InterpretedProduct":
        """Upstream's ops have no environment, and their alpha and beta are 1."""
        if op.name.startswith("loom."):
            environment, alpha, a, b, beta, c, *_ = operands
            environment.live()
            return InterpretedProduct(op, alpha, a, b, beta, c)
        a, b, c = [each for each in operands if isinstance(each, InterpretedHandle)][-3:]
        one = c.element.zero + 1
        return InterpretedProduct(op, one, a, b, 0 if "spgemm" in op.name else one, c)

    def entries(self, frame: Frame) -> dict[Point, Any]:
        """With a beta of zero, what c holds is not read."""
        rows_of_b: dict[int, list[tuple[int, Any]]] = {}
        for (row, column), value in self._factor(self.b, "b"):
            rows_of_b.setdefault(row, []).append((column, value))
        terms: list[Entry] = []
        for (row, inner), left in self._factor(self.a, "a"):
            frame.machine.spend(len(partners := rows_of_b.get(inner, [])))
            terms += [((row, column), self._times(left, right)) for column, right in partners]
        sums = summed(self.c.element, terms).items()
        scaled = [(at, self._times(self.alpha, value)) for at, value in sums]
        old = self.c.entries() if self.beta != 0 else []
        return summed(
            self.c.element, scaled + [(at, self._times(self.beta, each)) for at, each in old]
        )

    def _mode(self, side: str) -> str:
        upstream = {"TRANSPOSE": "transpose", "CONJUGATE_TRANSPOSE": "conjugate"}
        default = upstream.get(str(self.op.keyword(f"mode{side.upper()}")), "none")
        return str(self.op.attributes.get(f"transpose_{side}", default))

    def _factor(self, handle: InterpretedHandle, side: str) -> list[Entry]:
        mode, entries = self._mode(side), handle.entries()
        if mode == "conjugate":
            entries = [
                (at, each if type(each) is Poison else each.conjugate()) for at, each in entries
            ]
        return entries if mode == "none" else [(at[::-1], each) for at, each in entries]

    def _times(self, left: Any, right: Any) -> Any:
        name = {Complex: "complex.mul", Float: "arith.mulf"}.get(type(self.c.element), "arith.muli")
        return arith.apply(name, self.op, self.c.element, left, right)


_PRODUCTS = [
    f"{dialect}.{name}" for dialect in ("loom", "gpu") for name in ("spmv", "spmm", "sddmm")
]


@asynchronous(*(f"{name}_buffer_size" for name in _PRODUCTS))
def buffer_size(frame: Frame, op: Op, *operands: Any) -> int:
    InterpretedProduct.of(op, operands)
    return _WORKSPACE_BYTES


@asynchronous(*_PRODUCTS)
def multiply(frame: Frame, op: Op, *operands: Any) -> None:
    """Only the places that c stores change: for `sddmm`, its pattern."""
    product = InterpretedProduct.of(op, operands)
    _read(operands[-1], _WORKSPACE_BYTES)
    c, entries = product.c, product.entries(frame)
    _write(c.buffers[-1], [entries.get(at, c.element.zero) for at in c.places()])


@asynchronous("loom.spgemm")
def spgemm(frame: Frame, op: Op, *operands: Any) -> None:
    product = InterpretedProduct.of(op, operands)
    product.c.pending = dict(sorted(product.entries(frame).items(), key=lambda entry: entry[0]))


@asynchronous("gpu.spgemm_work_estimation_or_compute")
def spgemm_step(frame: Frame, op: Op, *operands: Any) -> int:
    spgemm(frame, op, *operands)
    return _WORKSPACE_BYTES


@asynchronous("loom.spgemm_copy", "gpu.spgemm_copy")
def spgemm_copy(frame: Frame, op: Op, *handles: InterpretedHandle) -> None:
    *_, c = map(InterpretedHandle.live, handles)
    if c.pending is None or len(c.pending) != c.count:
        raise UndefinedBehaviourError(
            "it must follow an spgemm and a set_csr_buffers on the matrix"
        )
    counts = collections.Counter(row for row, _ in c.pending)
    positions, coordinates, values = c.buffers
    _write(positions, [0, *itertools.accumulate(counts[row] for row in range(c.shape[0]))])
    _write(coordinates, [column for _, column in c.pending])
    _write(values, list(c.pending.values()))
