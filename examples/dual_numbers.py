"""A dialect of dual numbers, which carry a derivative beside each value, and its lowering.

passloom-opt examples/dual_numbers.mlir --load-pass-plugin=examples/dual_numbers.py --dual-to-arith
"""

from typing import Any, Literal, TypeVar

from mlir import ir
from mlir.dialects import arith

from passloom_plugin import Pass, Rewrite, convert_types, pattern
from passloom_plugin.ext import Dialect, Operand, Pure, Result

T = TypeVar("T", bound=ir.FloatType)
Pair = tuple[float, float]  # What stands for a dual number in the checker's interpreter.


class Dual(Dialect, name="dual"):
    pass


class Number(Dual.Type, name="number"):
    """value + slope * e, where e * e = 0."""

    element: ir.FloatType


class MakeOp(Dual.Operation, name="make", traits=[Pure]):
    value: Operand[T]
    slope: Operand[T]
    result: Result[Number[T]]

    def interpret(self, value: float, slope: float) -> Pair:
        return value, slope


class MulOp(Dual.Operation, name="mul", traits=[Pure]):
    lhs: Operand[Number[T]]
    rhs: Operand[Number[T]]
    result: Result[Number[T]]

    def interpret(self, lhs: Pair, rhs: Pair) -> Pair:
        (a, da), (b, db) = lhs, rhs
        return a * b, da * b + a * db


class PartOp(Dual.Operation, name="part", traits=[Pure]):
    number: Operand[Number[T]]
    which: Literal['"value"', '"slope"']
    result: Result[T]

    @property
    def position(self) -> int:
        return ["value", "slope"].index(self.which.value)

    def fold(self) -> Rewrite:
        source = self.number.owner
        return source.operands[self.position] if isinstance(source, MakeOp) else None

    def interpret(self, number: Pair) -> float:
        return number[self.position]


@pattern(MakeOp)
def lower_make(op: MakeOp, operands: list[Any]) -> Rewrite:
    return operands


@pattern(MulOp)
def lower_mul(op: MulOp, operands: list[Any]) -> Rewrite:
    (a, da), (b, db) = operands
    return [arith.mulf(a, b), arith.addf(arith.mulf(da, b), arith.mulf(a, db))]


@pattern(PartOp)
def lower_part(op: PartOp, operands: list[Any]) -> Rewrite:
    return operands[0][op.position]


def as_pair(of: ir.Type) -> list[ir.Type] | None:
    return [of.element, of.element] if isinstance(of, Number) else None


class DualToArith(Pass, name="dual-to-arith"):
    """Turn each dual number into two floats."""

    def run(self, root: ir.Operation) -> None:
        convert_types(root, as_pair, [lower_make, lower_mul, lower_part], illegal=Dual)
