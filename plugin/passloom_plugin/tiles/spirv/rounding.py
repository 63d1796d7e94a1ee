"""Quotients and square roots of f32 that are right to the last bit, as on the other targets.

Vulkan lets a driver's be off by a few units in the last place. Such an estimate leaves a remainder
so small that 32-bit integers give it exactly, though the products in it wrap around.
"""

from collections.abc import Callable

from passloom_plugin.core.building import Value
from passloom_plugin.tiles.spirv.instructions import (
    Word,
    as_word,
    bitcast,
    bits,
    instruction,
    predicate,
    select,
)
from passloom_plugin.tiles.spirv.reals import Real, Truth, where
from passloom_plugin.tiles.spirv.types import bits_of

_FRACTION, _BIAS = 23, 127


def quotient(x: Real, y: Real) -> Real:
    estimate = x / y
    if bits_of(x.value.type) != 32:
        return estimate
    (top, top_exponent), (bottom, bottom_exponent) = _parts(x), _parts(y)
    # The quotient of the significands is then from 1 to 2.
    doubling = select(predicate("ULessThan", top, bottom), as_word(1), as_word(0))
    top = _op("ShiftLeftLogical", top, doubling)
    exponent = _op("ISub", _op("IAdd", top_exponent, _BIAS), _op("IAdd", bottom_exponent, doubling))

    def is_above(halves: Value) -> Value:
        return _is_less(_op("IMul", halves, bottom), _op("ShiftLeftLogical", top, _FRACTION + 1))

    exact = _nearest(_as_real(top, x) / _as_real(bottom, x), exponent, is_above)
    is_normal = _is_normal(top_exponent) & _is_normal(bottom_exponent) & _is_normal(exponent)
    return where(is_normal, exact.with_sign_of(estimate), estimate)


def square_root(x: Real) -> Real:
    if bits_of(x.value.type) != 32:
        return x.sqrt()
    square, old_exponent = _parts(x)
    twice = _op("IAdd", old_exponent, _BIAS)
    square = _op("ShiftLeftLogical", square, _op("BitwiseAnd", twice, 1))

    def is_above(halves: Value) -> Value:
        return _is_less(_op("IMul", halves, halves), _op("ShiftLeftLogical", square, _FRACTION + 2))

    estimate = (_as_real(square, x) * 2.0**-_FRACTION).glsl("Sqrt")
    exact = _nearest(estimate, _op("ShiftRightLogical", twice, 1), is_above)
    return where(_is_normal(old_exponent) & (x > 0), exact, x.sqrt())


def _nearest(estimate: Real, exponent: Value, is_above: Callable[[Value], Value]) -> Real:
    """`is_above(n)` says whether the true significand, from 1 to 2, exceeds `n` half units."""
    units = instruction("ConvertFToU", (estimate * 2.0**_FRACTION).value, to=exponent.type)
    low = _op("ISub", units, 7)
    for step in 8, 4, 2, 1:  # A search by halves, from 7 units below the estimate to 8 above.
        higher = _op("IAdd", low, step)
        low = select(is_above(_op("ISub", _op("IMul", higher, 2), 1)), higher, low)
    # The significand's leading bit adds one to the exponent.
    pattern = _op("IAdd", _op("ShiftLeftLogical", _op("ISub", exponent, 1), _FRACTION), low)
    return Real(bitcast(pattern, estimate.value.type))


def _parts(x: Real) -> tuple[Value, Value]:
    """The significand of a normal number as an integer, and its biased exponent."""
    pattern, one = bits(x.value), 1 << _FRACTION
    significand = _op("BitwiseOr", _op("BitwiseAnd", pattern, one - 1), one)
    return significand, _op("BitwiseAnd", _op("ShiftRightLogical", pattern, _FRACTION), 255)


def _is_normal(exponent: Value) -> Truth:
    return Truth(predicate("ULessThan", _op("ISub", exponent, 1), as_word(2 * _BIAS)))


def _is_less(a: Value, b: Value) -> Value:
    """For numbers that have wrapped around, but are close."""
    return predicate("SLessThan", _op("ISub", a, b), as_word(0))


def _as_real(number: Value, like: Real) -> Real:
    return Real(instruction("ConvertUToF", number, to=like.value.type))


def _op(name: str, a: Word, b: Word) -> Value:
    return instruction(name, as_word(a), as_word(b))
