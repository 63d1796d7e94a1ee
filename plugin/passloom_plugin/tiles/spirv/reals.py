"""Floats with Python's operators, so that a formula reads as one while it emits instructions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from passloom_plugin.core.building import Value, integer
from passloom_plugin.tiles.spirv.instructions import (
    arithmetic,
    bitcast,
    bits,
    instruction,
    literal,
    predicate,
    select,
)
from passloom_plugin.tiles.spirv.types import bits_of

_FRACTION_BITS, _BIAS = 52, 1023  # Of an f64.


@dataclass(frozen=True)
class Truth:
    value: Value

    def __and__(self, other: "Truth") -> "Truth":
        return Truth(instruction("LogicalAnd", self.value, other.value))

    def __or__(self, other: "Truth") -> "Truth":
        return Truth(instruction("LogicalOr", self.value, other.value))

    def __invert__(self) -> "Truth":
        return Truth(instruction("LogicalNot", self.value))


@dataclass(frozen=True)
class Real:
    value: Value

    def like(self, other: "Real | float") -> "Real":
        return other if isinstance(other, Real) else Real(literal(self.value.type, other))

    @property
    def is_double(self) -> bool:
        return bits_of(self.value.type) == 64

    def glsl(self, name: str) -> "Real":
        return Real(instruction(f"GL.{name}", self.value))

    def _with(self, name: str, other: "Real | float") -> "Real":
        return Real(arithmetic(name, self.value, self.like(other).value))

    def _is(self, name: str, other: "Real | float") -> Truth:
        return Truth(predicate(name, self.value, self.like(other).value))

    def __add__(self, other: "Real | float") -> "Real":
        return self._with("FAdd", other)

    def __sub__(self, other: "Real | float") -> "Real":
        return self._with("FSub", other)

    def __mul__(self, other: "Real | float") -> "Real":
        return self._with("FMul", other)

    def __truediv__(self, other: "Real | float") -> "Real":
        return self._with("FDiv", other)

    __radd__, __rmul__ = __add__, __mul__

    def __rsub__(self, other: float) -> "Real":
        return self.like(other) - self

    def __rtruediv__(self, other: float) -> "Real":
        return self.like(other) / self

    def __neg__(self) -> "Real":
        return Real(instruction("FNegate", self.value))

    def __abs__(self) -> "Real":
        """Vulkan lets GLSL's functions assume that there is no infinity, NaN or -0."""
        return self.with_sign_of(self.like(0))

    def floor(self) -> "Real":
        return where(self.is_ordinary(), self.glsl("Floor"), self)

    def sqrt(self) -> "Real":
        """Within a few units in the last place."""
        return where(self < 0, math.nan, where(self.is_ordinary(), self.glsl("Sqrt"), self))

    def power_of_two(self) -> "Real":
        """For a whole number whose power is normal. GLSL has no exponentials in f64."""
        if not self.is_double:
            return self.glsl("Exp2")
        biased = instruction("ConvertFToS", (self + _BIAS).value, to=integer(64))
        pattern = instruction("ShiftLeftLogical", biased, literal(biased.type, _FRACTION_BITS))
        return Real(bitcast(pattern, self.value.type))

    def split(self) -> tuple["Real", "Real"]:
        """A mantissa from 1 to 2 and the exponent, of a positive and normal f64."""
        pattern, of = bits(self.value), self.value.type
        biased = instruction("ShiftRightLogical", pattern, literal(pattern.type, _FRACTION_BITS))
        fraction = instruction("BitwiseAnd", pattern, literal(pattern.type, 2**_FRACTION_BITS - 1))
        mantissa = instruction("BitwiseOr", fraction, bits(literal(of, 1)))
        return Real(bitcast(mantissa, of)), Real(instruction("ConvertSToF", biased, to=of)) - _BIAS

    def __lt__(self, other: "Real | float") -> Truth:
        return self._is("FOrdLessThan", other)

    def __gt__(self, other: "Real | float") -> Truth:
        return self._is("FOrdGreaterThan", other)

    def __le__(self, other: "Real | float") -> Truth:
        return self._is("FOrdLessThanEqual", other)

    def equals(self, other: "Real | float") -> Truth:
        return self._is("FOrdEqual", other)

    def is_nan(self) -> Truth:
        return Truth(predicate("IsNan", self.value))

    def is_infinite(self) -> Truth:
        return Truth(predicate("IsInf", self.value))

    def is_ordinary(self) -> Truth:
        return (abs(self) > 0) & ~self.is_infinite()

    def has_minus(self) -> Truth:
        """Unlike `x < 0`, it holds for -0."""
        pattern = bits(self.value)
        return Truth(predicate("SLessThan", pattern, literal(pattern.type, 0)))

    def with_sign_of(self, other: "Real") -> "Real":
        mine, theirs = bits(self.value), bits(other.value)
        sign = 1 << bits_of(mine.type) - 1
        joined = instruction(
            "BitwiseOr",
            instruction("BitwiseAnd", mine, literal(mine.type, sign - 1)),
            instruction("BitwiseAnd", theirs, literal(mine.type, sign)),
        )
        return Real(bitcast(joined, self.value.type))


def where(condition: Truth, then: Real | float, otherwise: Real) -> Real:
    return Real(select(condition.value, otherwise.like(then).value, otherwise.value))


def polynomial(x: Real, coefficients: Sequence[float]) -> Real:
    """The constant term comes first."""
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total
