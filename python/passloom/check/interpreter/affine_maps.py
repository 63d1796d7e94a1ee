"""Affine maps and sets, as functions of their dimensions followed by their symbols."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

from mlir import ir

from passloom.check.interpreter.errors import UndefinedBehaviourError

Expression = Callable[[Sequence[int]], int]


@dataclass(frozen=True)
class AffineMap:
    input_count: int
    results: tuple[Expression, ...]
    plain: tuple[int | None, ...]
    """For each result that is just a dimension, its number."""

    @classmethod
    def of(cls, native: ir.AffineMap) -> Self:
        results: list[Any] = list(native.results)
        return cls(
            native.n_inputs,
            tuple(_expression(each, native.n_dims) for each in results),
            tuple(
                each.position if isinstance(each, ir.AffineDimExpr) else None for each in results
            ),
        )

    @classmethod
    def identity(cls, rank: int) -> Self:
        return cls(rank, tuple(map(operator.itemgetter, range(rank))), tuple(range(rank)))

    def __call__(self, inputs: Sequence[int]) -> tuple[int, ...]:
        return tuple([result(inputs) for result in self.results])


@dataclass(frozen=True)
class IntegerSet:
    constraints: AffineMap
    is_equality: tuple[bool, ...]

    @classmethod
    def of(cls, attribute: ir.Attribute) -> Self:
        """The bindings do not give an attribute's set, so its sides are read as a map."""
        inputs, _, constraints = str(attribute).removeprefix("affine_set").partition(" : ")
        sides = constraints.replace(" >= 0", "").replace(" == 0", "")
        as_map = ir.Attribute.parse(f"affine_map{inputs} -> {sides}", attribute.context)
        is_equality = tuple("==" in each for each in constraints.split(","))
        return cls(AffineMap.of(ir.AffineMapAttr(as_map).value), is_equality)

    def __contains__(self, inputs: Sequence[int]) -> bool:
        sides = zip(self.constraints(inputs), self.is_equality, strict=False)
        return all(side == 0 if is_equality else side >= 0 for side, is_equality in sides)


def positive(divisor: int) -> int:
    if divisor <= 0:
        raise UndefinedBehaviourError(f"an affine expression divides by {divisor}")
    return divisor


_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ir.AffineAddExpr: operator.add,
    ir.AffineMulExpr: operator.mul,
    ir.AffineModExpr: lambda left, right: left % positive(right),
    ir.AffineFloorDivExpr: lambda left, right: left // positive(right),
    ir.AffineCeilDivExpr: lambda left, right: -(-left // positive(right)),
}


def _expression(native: Any, dimension_count: int) -> Expression:
    match native:
        case ir.AffineDimExpr():
            return operator.itemgetter(native.position)
        case ir.AffineSymbolExpr():
            return operator.itemgetter(dimension_count + native.position)
        case ir.AffineConstantExpr():
            constant: int = native.value
            return lambda _: constant
    combine = _OPERATORS[type(native)]
    left, right = (_expression(side, dimension_count) for side in (native.lhs, native.rhs))
    return lambda inputs: combine(left(inputs), right(inputs))
