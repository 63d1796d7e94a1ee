"""The operands of a linalg op, indexed by its loops."""

from dataclasses import dataclass
from typing import Any, Self

from passloom.check.interpreter.affine_maps import AffineMap
from passloom.check.interpreter.arrays import Point, filled, inside
from passloom.check.interpreter.dialects.semiring import ABSENT
from passloom.check.interpreter.dialects.tensor import dense
from passloom.check.interpreter.machine import Frame
from passloom.check.interpreter.memory import View
from passloom.check.interpreter.packing import pack
from passloom.check.interpreter.poison import defined
from passloom.check.interpreter.storage import StoredTensor
from passloom.check.interpreter.types import MemRef, TensorType, Type, Vector

Pattern = list[dict[int, int]]
"""For each entry of a sparse operand, the indices of the loops that select it."""


@dataclass
class IndexedOperand:
    type: Type
    subscripts: AffineMap
    shape: Point
    elements: Any
    """A view of a memref or of a copy of a dense tensor, or a dict of a sparse tensor's entries."""
    is_sparse: bool = False

    @classmethod
    def of(cls, frame: Frame, of: Type, value: Any, subscripts: AffineMap) -> Self:
        if isinstance(value, StoredTensor):
            return cls(of, subscripts, value.shape, value.by_point(), is_sparse=True)
        if not isinstance(of, MemRef):
            is_array = isinstance(of, TensorType) or (isinstance(of, Vector) and subscripts.results)
            value = View.holding(dense(frame, value) if is_array else filled((), value), "tensor")
        return cls(of, subscripts, defined(value).shape, value)

    def read(self, point: Any) -> Any:
        if self.is_sparse:
            return self.elements.get(inside(self.shape, self.subscripts(point)), ABSENT)
        return self.elements[self.subscripts(point)]

    def write(self, point: Any, value: Any) -> None:
        at = self.subscripts(point)
        if value is not ABSENT:
            self.elements[at] = value
        elif self.is_sparse:
            self.elements.pop(at, None)
        else:
            self.elements[at] = self.type.element.zero

    def drop_zeros(self) -> None:
        self.elements = {at: each for at, each in self.elements.items() if defined(each) != 0}

    def pattern(self) -> Pattern:
        loops = [(loop, n) for n, loop in enumerate(self.subscripts.plain) if loop is not None]
        return [{loop: at[n] for loop, n in loops} for at in self.elements]

    def result(self, frame: Frame) -> Any:
        if self.is_sparse:
            return pack(frame.machine, self.type, self.shape, list(self.elements.items()))
        return self.elements.read()
