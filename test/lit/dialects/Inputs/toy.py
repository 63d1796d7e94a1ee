"""A dialect with a field of each kind, and passes on it, some of them wrong."""

from collections.abc import Sequence
from typing import Any, Literal, TypeVar

from mlir import ir
from mlir.dialects import arith, scf

from passloom.check.interpreter import UndefinedBehaviourError
from passloom_plugin import (
    MODIFIED,
    Effects,
    Pass,
    apply_once,
    convert_types,
    inline_converted,
    pattern,
)
from passloom_plugin.ext import Dialect, NoMemoryEffect, Operand, Pure, Region, Result

T = TypeVar("T")
I32 = ir.IntegerType[32]
Int = TypeVar("Int", bound=ir.IntegerType)


class Toy(Dialect, name="toy"):
    pass


class Residue(Toy.Type, name="residue"):
    modulus: ir.IntegerAttr

    def verify(self):
        return None if self.modulus.value > 1 else "needs a modulus above 1"


class Range(Toy.Attribute, name="range"):
    low: ir.IntegerAttr
    high: ir.IntegerAttr

    def verify(self):
        return self.low.value <= self.high.value


class SumOp(Toy.Operation, name="sum", traits=[Pure]):
    first: Operand[Int]
    rest: Sequence[Operand[Int]]
    total: Result[Int]
    bias: ir.IntegerAttr | None = None

    def fold(self):
        bias = 0 if self.bias is None else self.bias.value
        sources = [each.owner for each in self.operands]
        if all(isinstance(each, arith.ConstantOp) for each in sources):
            return bias + sum(each.literal_value for each in sources)
        return self.first if not self.rest and not bias else None

    def interpret(self, first, rest):
        return int(first) + sum(map(int, rest)) + (0 if self.bias is None else self.bias.value)


class ClampOp(Toy.Operation, name="clamp", traits=[Pure]):
    value: Operand[I32]
    range: Range
    result: Result[I32]

    def interpret(self, value):
        return min(max(value, self.range.low.value), self.range.high.value)


class DivModOp(Toy.Operation, name="divmod", traits=[NoMemoryEffect]):
    lhs: Operand[I32]
    rhs: Operand[I32]
    quotient: Result[I32]
    remainder: Result[I32]

    def interpret(self, lhs, rhs):
        if rhs == 0:
            raise UndefinedBehaviourError("a division by zero")
        return divmod(int(lhs) % 2**32, int(rhs) % 2**32)


class WrapOp(Toy.Operation, name="wrap", traits=[Pure]):
    value: Operand[I32]
    result: Result[Residue]


class PickOp(Toy.Operation, name="pick"):
    flag: Operand[ir.IntegerType[1]] | None
    choices: Sequence[Operand[Any]]
    mode: Literal['"first"', '"last"'] = "first"


class BumpOp(Toy.Operation, name="bump"):
    buffer: Operand[ir.MemRefType]

    def effects(self):
        return Effects(reads=[self.buffer], writes=[self.buffer])

    def interpret(self, buffer):
        buffer += 1


class RepeatOp(Toy.Operation, name="repeat", traits=[Pure]):
    start: Operand[T]
    times: ir.IntegerAttr
    result: Result[T]
    body: Region
    otherwise: Region | None

    def verify(self):
        return "cannot repeat a negative number of times" if self.times.value < 0 else None

    def interpret(self, start, body, otherwise):
        for _ in range(self.times.value):
            (start,) = body(start)
        return otherwise()[0] if otherwise and not self.times.value else start


@pattern(SumOp)
def lower_sum(op, operands):
    total = arith.constant(op.total.type, 0 if op.bias is None else op.bias.value)
    for each in operands:
        total = arith.addi(total, each)
    return total


@pattern(ClampOp)
def lower_clamp(op, operands):
    low, high = (arith.constant(op.result.type, each.value) for each in op.range.params)
    return arith.minsi(arith.maxsi(operands[0], low), high)


@pattern(DivModOp)
def lower_divmod(op, operands):
    return [arith.divui(*operands), arith.remui(*operands)]


@pattern(RepeatOp)
def lower_repeat(op, operands):
    start, stop, step = (arith.constant(ir.IndexType.get(), n) for n in (0, op.times.value, 1))
    loop = scf.ForOp(start, stop, step, operands)
    with ir.InsertionPoint(loop.body):
        scf.yield_(inline_converted(op.body.blocks[0], loop.inner_iter_args))
    return loop


class LowerToy(Pass, name="lower-toy"):
    def run(self, root):
        rules = [lower_sum, lower_clamp, lower_divmod, lower_repeat]
        convert_types(root, lambda _: None, rules)


class ForgetBias(Pass, name="forget-bias"):
    def run(self, root):
        apply_once(root, [pattern(SumOp)(lambda op: SumOp(op.first, op.rest))])


@pattern(RepeatOp)
def negate(op):
    op.times = -op.times.value
    return MODIFIED


class NegateTimes(Pass, name="negate-times"):
    def run(self, root):
        apply_once(root, [negate])
