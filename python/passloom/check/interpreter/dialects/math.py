"""The math dialect. A function is computed on doubles, and rounded once to the op's type."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from passloom.check.interpreter.code import Op
from passloom.check.interpreter.dialects.arith import apply
from passloom.check.interpreter.elementwise import elementwise, ieee
from passloom.check.interpreter.errors import UndefinedBehaviourError
from passloom.check.interpreter.scalars import FLOATS, Float, boolean
from passloom.check.interpreter.symbols import Primitive, copysign, is_finite, is_infinite, is_nan

_UFUNCS: dict[str, Callable[..., Any]] = {
    f"math.{name}": getattr(np, name)
    for name in (
        *("acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh", "cbrt", "ceil", "copysign"),
        *("cos", "cosh", "exp", "exp2", "expm1", "floor", "log", "log10", "log1p", "log2"),
        *("sin", "sinh", "sqrt", "tan", "tanh", "trunc"),
    )
} | {
    "math.absf": np.fabs,
    "math.powf": np.float_power,
    "math.roundeven": np.rint,
    "math.rsqrt": lambda value: np.divide(1.0, np.sqrt(value)),
}


@elementwise(*_UFUNCS)
def function(op: Op, *numbers: float) -> Any:
    return op.type.fit(ieee(_UFUNCS[op.name], *numbers))


erf, erfc, modular_power = Primitive(math.erf), Primitive(math.erfc), Primitive(pow)

elementwise("math.erf")(lambda op, value: op.type.fit(erf(value)))
elementwise("math.erfc")(lambda op, value: op.type.fit(erfc(value)))
elementwise("math.isnan")(lambda op, value: boolean(is_nan(value)))
elementwise("math.isinf")(lambda op, value: boolean(is_infinite(value)))
elementwise("math.isfinite")(lambda op, value: boolean(is_finite(value)))


@elementwise("math.isnormal")
def isnormal(op: Op, value: float) -> int:
    return boolean(op.operands[0].type.smallest_normal <= abs(value) < math.inf)


@elementwise("math.sincos")
def sincos(op: Op, angle: float) -> list[float]:
    return [op.type.fit(ieee(each, angle)) for each in (np.sin, np.cos)]


@elementwise("math.round")
def round_(op: Op, value: float) -> Any:
    """A half goes away from zero."""
    whole = ieee(np.trunc, abs(value))
    return copysign(whole + 1 if abs(value) - whole >= 0.5 else whole, value)


@elementwise("math.clampf")
def clampf(op: Op, value: float, lowest: float, highest: float) -> Any:
    capped = apply("arith.minimumf", op, op.type, value, highest)
    return apply("arith.maximumf", op, op.type, capped, lowest)


@Primitive
def fused(of: Float, left: float, right: float, addend: float) -> Any:
    if not (math.isfinite(left) and math.isfinite(right)):
        return left * right + addend
    if not math.isfinite(addend):
        return addend
    exact = Fraction(left) * Fraction(right) + Fraction(addend)
    return of.nearest(exact) if exact else left * right + addend


elementwise("math.fma")(lambda op, *numbers: fused(op.type, *numbers))


@elementwise("math.fpowi")
def fpowi(op: Op, base: float, power: int) -> Any:
    size = ieee(np.float_power, abs(base), FLOATS["f64"].nearest(power))
    return op.type.fit(copysign(size, base) if power % 2 else size)


@elementwise("math.ipowi")
def ipowi(op: Op, base: int, power: int) -> Any:
    if power < 0 and base == 0:
        raise UndefinedBehaviourError("zero to a negative power divides by zero")
    if power < 0 and abs(base) > 1:
        return 0
    return op.type.fit(modular_power(base, abs(power), op.type.mask + 1))


elementwise("math.absi")(lambda op, value: op.type.fit(abs(value)))
elementwise("math.ctpop")(lambda op, value: op.type.fit(op.type.to_bits(value).bit_count()))


@elementwise("math.ctlz")
def ctlz(op: Op, value: int) -> Any:
    return op.type.fit(op.type.width - op.type.to_bits(value).bit_length())


@elementwise("math.cttz")
def cttz(op: Op, value: int) -> Any:
    return op.type.fit((value & -value).bit_length() - 1 if value else op.type.width)
