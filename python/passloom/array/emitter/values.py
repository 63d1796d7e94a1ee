"""The IR that a program's numbered values have become."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from mlir import ir

from passloom.array.emitter import scalars
from passloom.array.emitter.bodies import Body
from passloom.array.emitter.ufuncs import Scalar
from passloom.array.planner.program import Counter, Expression, Program, Read, Type
from passloom_plugin.core.building import Value, emit
from passloom_plugin.core.diagnostics import INTERNAL
from passloom_plugin.formats.types import sparse_type


@dataclass
class Environment:
    program: Program
    built: dict[int, Value] = field(default_factory=dict)
    """One of rank 0 is a scalar."""

    def scalar(self, read: Read | Counter) -> Scalar:
        assert isinstance(read, Read)
        return Scalar(self.built[read.value], self.program.types[read.value].dtype)

    def whole(self, expression: Expression) -> Value:
        """A tensor, or a number that is computed outside any nest."""
        return Body(self.scalar, ir.InsertionPoint.current).build(expression).value

    def index(self, expression: Expression) -> Value:
        return as_index(self.whole(expression))

    def name(self, value: int) -> str:
        """For the compiler's remarks. Only a parameter has a format that the user can change."""
        numbers = self.program.body.parameters
        return self.program.parameters[numbers.index(value)].name if value in numbers else INTERNAL


def as_index(number: Value) -> Value:
    return emit("arith.index_cast", number, to=ir.IndexType.get())


def tensor_type(of: Type, sizes: Iterable[tuple[int, int]] = ()) -> ir.Type:
    fixed, element = dict(sizes), scalars.scalar_type(of.dtype)
    shape = [fixed.get(axis, ir.ShapedType.get_dynamic_size()) for axis in range(of.rank)]
    if of.encoding is None:
        return ir.RankedTensorType.get(shape, element)
    return sparse_type(shape, element, of.encoding)


def value_type(of: Type) -> ir.Type:
    return tensor_type(of) if of.rank else scalars.scalar_type(of.dtype)
