"""The arith dialect."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from passloom.check.interpreter.code import Op
from passloom.check.interpreter.elementwise import FUNCTIONS, elementwise, evaluate, ieee
from passloom.check.interpreter.errors import NotCoveredError, UndefinedBehaviourError
from passloom.check.interpreter.literals import Literal
from passloom.check.interpreter.machine import Frame, rule
from passloom.check.interpreter.poison import Poison, defined
from passloom.check.interpreter.scalars import boolean
from passloom.check.interpreter.symbols import Primitive, copysign, is_nan
from passloom.check.interpreter.ties import break_tie
from passloom.check.interpreter.types import Opaque, Type

Number = Any
"""An int or a float, or poison."""


@rule("arith.constant")
def constant(frame: Frame, op: Op) -> Any:
    value = op.attributes["value"]
    if isinstance(value, Literal):
        frame.machine.spend_on(op.type.sizes())
        return value.array(op.type.sizes(), op.type.element)
    if isinstance(value, str) or isinstance(op.type, Opaque):
        raise NotCoveredError(f"cannot read the constant {value}")
    return op.type.fit(value)


@elementwise("arith.select", takes_poison=True)
def select(op: Op, condition: Number, if_true: Any, if_false: Any) -> Any:
    if type(condition) is Poison:
        return condition
    return if_true if condition else if_false


# Integers

_MAY_WRAP = "#arith.overflow<none>"


def _wrapping(op: Op, exact: Callable[..., int], *numbers: int) -> Number:
    """`nsw` and `nuw` promise that no wrap occurs if the operands are signed, or unsigned."""
    result = op.type.fit(exact(*numbers))
    if op.attributes.get("overflowFlags", _MAY_WRAP) == _MAY_WRAP:
        return result
    flags, unsigned = op.flags("overflowFlags"), map(_source(op).to_bits, numbers)
    if "nsw" in flags and exact(*numbers) != result:
        return Poison(op, "a signed overflow")
    if "nuw" in flags and exact(*unsigned) != op.type.to_bits(result):
        return Poison(op, "an unsigned overflow")
    return result


def _source(op: Op) -> Type:
    return op.operands[0].type


@elementwise("arith.addi")
def addi(op: Op, left: int, right: int) -> Number:
    return _wrapping(op, operator.add, left, right)


@elementwise("arith.subi")
def subi(op: Op, left: int, right: int) -> Number:
    return _wrapping(op, operator.sub, left, right)


@elementwise("arith.muli")
def muli(op: Op, left: int, right: int) -> Number:
    return _wrapping(op, operator.mul, left, right)


@elementwise("arith.addui_extended")
def addui_extended(op: Op, left: int, right: int) -> list[int]:
    total = op.type.to_bits(left) + op.type.to_bits(right)
    return [op.type.fit(total), boolean(total > op.type.mask)]


@elementwise("arith.mulsi_extended")
def mulsi_extended(op: Op, left: int, right: int) -> list[int]:
    return [op.type.fit(left * right), op.type.fit(left * right >> op.type.width)]


@elementwise("arith.mului_extended")
def mului_extended(op: Op, left: int, right: int) -> list[int]:
    return mulsi_extended(op, op.type.to_bits(left), op.type.to_bits(right))


@Primitive
def towards_zero(dividend: int, divisor: int) -> int:
    return abs(dividend) // abs(divisor) * (1 if (dividend < 0) == (divisor < 0) else -1)


def _upwards(dividend: int, divisor: int) -> Any:
    is_below = (dividend < 0) == (divisor < 0) and dividend % divisor != 0
    return towards_zero(dividend, divisor) + is_below


_DIVISIONS: dict[str, Callable[[int, int], int]] = {
    "arith.divsi": towards_zero,
    "arith.divui": operator.floordiv,
    "arith.floordivsi": operator.floordiv,
    "arith.ceildivsi": _upwards,
    "arith.ceildivui": _upwards,
    "arith.remsi": lambda dividend, divisor: dividend - towards_zero(dividend, divisor) * divisor,
    "arith.remui": operator.mod,
}


@elementwise(*_DIVISIONS, takes_poison=True)
def divide(op: Op, dividend: Number, divisor: Number) -> Number:
    if defined(divisor) == 0:
        raise UndefinedBehaviourError("division by zero")
    if type(dividend) is Poison:
        return dividend
    if op.name.endswith("ui"):
        dividend, divisor = op.type.to_bits(dividend), op.type.to_bits(divisor)
    elif dividend == op.type.lowest and divisor == -1:
        raise UndefinedBehaviourError(f"{dividend} divided by -1 overflows")
    if "isExact" in op.attributes and dividend % divisor:
        return Poison(op, "a division that is not exact")
    return op.type.fit(_DIVISIONS[op.name](dividend, divisor))


@elementwise("arith.shli", "arith.shrsi", "arith.shrui")
def shift(op: Op, value: int, amount: int) -> Number:
    amount = op.type.to_bits(amount)
    if amount >= op.type.width:
        return Poison(op, f"a shift by {amount} bits")
    if op.name == "arith.shli":
        return _wrapping(op, lambda value: value << amount, value)
    if "isExact" in op.attributes and value & (1 << amount) - 1:
        return Poison(op, "a shift that is not exact")
    return op.type.fit((op.type.to_bits(value) if op.name == "arith.shrui" else value) >> amount)


elementwise("arith.andi")(lambda op, left, right: left & right)
elementwise("arith.ori")(lambda op, left, right: left | right)
elementwise("arith.xori")(lambda op, left, right: left ^ right)
elementwise("arith.maxsi")(lambda op, left, right: max(left, right))
elementwise("arith.minsi")(lambda op, left, right: min(left, right))
elementwise("arith.maxui")(lambda op, left, right: max(left, right, key=op.type.to_bits))
elementwise("arith.minui")(lambda op, left, right: min(left, right, key=op.type.to_bits))

# By predicate: eq, ne, slt, sle, sgt, sge, and then the last four again for unsigned numbers.
_ORDERS = (operator.lt, operator.le, operator.gt, operator.ge)
_INTEGER_TESTS = (operator.eq, operator.ne, *_ORDERS, *_ORDERS)
_FIRST_UNSIGNED = 6


@elementwise("arith.cmpi")
def cmpi(op: Op, left: int, right: int) -> int:
    predicate = op.attributes["predicate"]
    if predicate >= _FIRST_UNSIGNED:
        left, right = _source(op).to_bits(left), _source(op).to_bits(right)
    return boolean(_INTEGER_TESTS[predicate](left, right))


# Floats. A double has over twice the digits of the other types, so rounding through it is exact.

elementwise("arith.addf")(lambda op, left, right: op.type.fit(left + right))
elementwise("arith.subf")(lambda op, left, right: op.type.fit(left - right))
elementwise("arith.mulf")(lambda op, left, right: op.type.fit(left * right))
elementwise("arith.divf")(lambda op, left, right: op.type.fit(ieee(np.divide, left, right)))
elementwise("arith.remf")(lambda op, left, right: ieee(np.fmod, left, right))
elementwise("arith.negf")(lambda op, value: -value)


@elementwise("arith.maximumf", "arith.minimumf", "arith.maxnumf", "arith.minnumf")
def extremum(op: Op, left: float, right: float) -> float:
    """The `num` forms ignore a NaN, and take either of 0 and -0. For the others -0 is less."""
    numbers = [each for each in (left, right) if not is_nan(each)]
    if len(numbers) < 2:
        return numbers[0] if numbers and op.name.endswith("numf") else math.nan
    choose = max if op.name.startswith("arith.max") else min
    result = choose(numbers, key=lambda number: (number, copysign(1.0, number)))
    is_tie = left == right and copysign(1.0, left) != copysign(1.0, right)
    if is_tie and (op.name.endswith("numf") or {"nsz", "fast"} & set(op.flags("fastmath"))):
        return break_tie(result)
    return result


# By predicate, the outcomes that make it true: less, equal, greater, or unordered.
_FLOAT_TESTS = (
    *("", "=", ">", ">=", "<", "<=", "<>", "<=>"),
    *("?=", "?>", "?>=", "?<", "?<=", "?<>", "?", "?<=>"),
)


@elementwise("arith.cmpf")
def cmpf(op: Op, left: float, right: float) -> int:
    outcome = "<" if left < right else ">" if left > right else "=" if left == right else "?"
    return boolean(outcome in _FLOAT_TESTS[op.attributes["predicate"]])


# Casts

elementwise("arith.extsi", "arith.index_cast", "arith.extf")(lambda op, value: op.type.fit(value))
elementwise("arith.trunci")(lambda op, value: _wrapping(op, operator.pos, value))
elementwise("arith.sitofp")(lambda op, value: op.type.nearest(value))
elementwise("arith.uitofp")(lambda op, value: op.type.nearest(_source(op).to_bits(value)))


@elementwise("arith.bitcast")
def bitcast(op: Op, value: Any) -> Any:
    return op.type.from_bits(_source(op).to_bits(value))


@elementwise("arith.extui", "arith.index_castui")
def extui(op: Op, value: int) -> Number:
    return op.type.fit(_source(op).to_bits(value))


@elementwise("arith.truncf")
def truncf(op: Op, value: float) -> Number:
    if op.attributes.get("roundingmode", 0) != 0:
        raise NotCoveredError("the only rounding is to the nearest even")
    return op.type.fit(value)


@elementwise("arith.fptosi", "arith.fptoui")
def float_to_integer(op: Op, value: float) -> Number:
    lowest = op.type.lowest if op.name == "arith.fptosi" else 0
    if not lowest <= (whole := ieee(np.trunc, value)) < lowest + op.type.mask + 1:
        return Poison(op, f"a conversion of {value} to {op.type}")
    return op.type.fit(math.trunc(whole))


def apply(name: str, at: Op, of: Type, *numbers: Number) -> Number:
    """What the op `name` would give on numbers of one type, for rules that are built from it."""
    for number in numbers:
        if type(number) is Poison:
            return number
    return evaluate(FUNCTIONS[name], at.as_scalar(name, of), *numbers)


# The cases of `arith::AtomicRMWKind`, in order.
RMW_KINDS = (
    *("addf", "addi", "andi", "assign", "maximumf", "maxnumf", "maxsi", "maxui", "minimumf"),
    *("minnumf", "minsi", "minui", "mulf", "muli", "ori", "xori"),
)


def combine(kind: str, at: Op, of: Type, left: Number, right: Number) -> Number:
    """`kind` is a keyword of a reduction in the memref, affine, vector or gpu dialect."""
    if kind == "assign":
        return right
    if kind in ("add", "mul", "and", "or", "xor"):
        kind += "f" if isinstance(of.zero, float) else "i"
    return apply(f"arith.{kind}", at, of, left, right)
