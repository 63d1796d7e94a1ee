"""What stands for an array while `jit` runs a function to see what it does."""

import contextlib
import contextvars
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np

from passloom.array.autograd import needs_gradient
from passloom.array.graph.axes import broadcast, refill, restored
from passloom.array.graph.errors import UnsupportedError
from passloom.array.graph.maps import cast
from passloom.array.graph.nodes import Constant, Node
from passloom.array.graph.numbers import constant, known
from passloom.array.graph.wholes import values_shape
from passloom.array.operands import OperandTraits
from passloom.storage.arrays import DType
from passloom.storage.notation import Notation
from passloom.storage.residence import tensor
from passloom.storage.tensors import Tensor

_REBIND = "write x = x + y for x += y, or update a copy()"


@dataclass
class Trace:
    device: str
    saw_sizes: bool = False
    """Whether Python got a size, from which any constant of the graph may then be computed."""
    captured: dict[int, tuple[Any, Node]] = field(default_factory=dict)
    """The tensors that the function reaches other than by its arguments, by their `id`."""
    loop: object = None
    """Stands for the loop whose body is being traced."""


@dataclass
class Memory:
    """What a traced ndarray shares with its views, so that `+=` means what it does in NumPy."""

    loop: object
    owner: str = ""
    """Whose it is, if the function may not write it."""
    writes: int = 0


current: contextvars.ContextVar[Trace | None] = contextvars.ContextVar("trace", default=None)


@contextlib.contextmanager
def tracing(device: str) -> Iterator[Trace]:
    token = current.set(trace := Trace(device))
    try:
        yield trace
    finally:
        current.reset(token)


@contextlib.contextmanager
def inside_loop() -> Iterator[None]:
    trace = _trace()
    outer, trace.loop = trace.loop, object()
    try:
        yield
    finally:
        trace.loop = outer


def _in_place(ufunc: np.ufunc) -> Callable[..., Any]:
    """A number or a sparse tensor is immutable, so Python gives its name to a new one."""

    def update(self: "Traced", other: Any) -> Any:
        return ufunc(self, other, out=self) if self._is_ndarray else NotImplemented

    return update


class Traced(Notation):
    """An array or a number that has a shape and a dtype, but no values yet."""

    __slots__ = ("_memory", "_node", "_writes")

    def __init__(self, node: Node, owner: str = "") -> None:
        self._node, self._memory, self._writes = node, Memory(_trace().loop, owner), 0

    __iadd__, __isub__ = _in_place(np.add), _in_place(np.subtract)
    __imul__, __itruediv__ = _in_place(np.multiply), _in_place(np.divide)
    __ifloordiv__, __imod__ = _in_place(np.floor_divide), _in_place(np.remainder)
    __ipow__, __imatmul__ = _in_place(np.power), _in_place(np.matmul)
    __iand__, __ior__ = _in_place(np.bitwise_and), _in_place(np.bitwise_or)
    __ilshift__, __irshift__ = _in_place(np.left_shift), _in_place(np.right_shift)
    __ixor__ = _in_place(np.bitwise_xor)

    @property
    def node(self) -> Node:
        if self._writes != self._memory.writes:
            raise UnsupportedError(f"this array was changed through another view: {_REBIND}")
        return self._node

    @property
    def _is_ndarray(self) -> bool:
        return bool(self.ndim) and not self.node.sparsity

    def _write(self, new: Node, casting: Any) -> "Traced":
        memory = self._memory
        if memory.owner or memory.loop is not _trace().loop:
            owner = memory.owner or "an array from outside the loop"
            raise UnsupportedError(f"jit cannot change {owner} in place: {_REBIND}")
        if not np.can_cast(new.dtype, self.dtype, casting):
            raise UnsupportedError(f"an array of {self.dtype} cannot be updated with {new.dtype}")
        new = broadcast(cast(new, self.dtype), self.node.shape)
        self._node = restored(new, None) if new.sparsity else new
        self._writes = memory.writes = memory.writes + 1
        return self

    def _view(self, result: Any) -> Any:
        """Notes that NumPy's result would lie in the memory of this array."""
        if self._is_ndarray and result.ndim:
            result._memory, result._writes = self._memory, self._writes
        return result

    @property
    def shape(self) -> tuple[int, ...]:
        _trace().saw_sizes |= bool(self.node.shape)
        return tuple(map(int, self.node.shape))

    @property
    def ndim(self) -> int:
        return self.node.ndim

    @property
    def dtype(self) -> DType:
        return self.node.dtype

    @property
    def nnz(self) -> int:
        _trace().saw_sizes = True
        return int(np.prod(values_shape(self.node) if self.node.sparsity else self.node.shape))

    @property
    def fill_value(self) -> Any:
        fill = self.node.fill if self.node.sparsity else constant(0, self.dtype)
        return Traced(fill) if (value := known(fill)) is None else value

    def _filled(self, fill_value: Any) -> "Traced":
        return Traced(refill(self.node, cast(as_node(fill_value), self.dtype)))

    def __index__(self) -> int:
        """An integer argument may serve as an axis or a size. Each value then has its own trace."""
        role, remedy = "a Python integer", "for a loop, use passloom.fori_loop"
        if self.dtype.kind not in "iu":
            self._refuse(role, remedy)
        return operator.index(self._peek(role, remedy))

    def __bool__(self) -> bool:
        remedy = "use np.where or passloom.while_loop"
        return bool(self._peek("the condition of an if or a while", remedy))

    def _peek(self, role: str, remedy: str) -> Any:
        if (value := known(self.node)) is None:
            self._refuse(role, remedy)
        _trace().saw_sizes = True
        return value

    def __float__(self) -> NoReturn:
        self._refuse("a Python number", "use NumPy's functions in place of those of math")

    __int__ = __complex__ = __float__

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        self._refuse("an ndarray", "return it, or use the NumPy functions that passloom has")

    def __repr__(self) -> str:
        kind = "sparse tensor" if self.node.sparsity else "array" if self.ndim else "number"
        return f"<traced {kind} {self.node.shape} of {self.dtype}>"

    def _refuse(self, role: str, remedy: str) -> NoReturn:
        raise UnsupportedError(f"{self!r} has no value yet, so it cannot be {role}: {remedy}")


def _trace() -> Trace:
    if (trace := current.get()) is None:
        raise UnsupportedError("a traced value is used after its function has returned")
    return trace


def as_node(data: Any) -> Node:
    """An array that is no argument of the traced function is copied, as it is now."""
    trace = _trace()
    if isinstance(data, Traced):
        return data.node
    if isinstance(data, int | float | complex | np.generic):
        return constant(data)
    if needs_gradient(data):
        raise UnsupportedError("a torch tensor that needs a gradient must be an argument")
    if id(data) in trace.captured:
        return trace.captured[id(data)][1]
    kept = tensor(data, device=trace.device)
    if isinstance(data, Tensor) and kept is not data:
        kept = kept._filled(data.fill_value)
    if not kept.shape:
        return constant(kept.toarray())
    traits = OperandTraits.of(kept)
    node = Constant(shape=traits.shape, dtype=traits.dtype, sparsity=traits.sparsity, value=kept)
    if kept is data:
        trace.captured[id(data)] = data, node
    return node
