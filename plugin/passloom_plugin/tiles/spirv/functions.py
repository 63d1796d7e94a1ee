"""The transcendental functions, in f32 and most also in f64.

GLSL lacks some, and Vulkan lets others be far less accurate than the type: its `atan` may be off by
4096 units in the last place, and its `sin` by 2^-11. These rest on `exp2`, `log2` and `sqrt` alone.
"""

import math
from collections.abc import Callable
from decimal import Decimal

from passloom_plugin.tiles.spirv.reals import Real, polynomial, where

_LN2 = math.log(2)
# Constants in parts with few bits, so that a whole multiple of each but the last is exact.
_LN2_PARTS = (0.693359375, float(Decimal(2).ln() - Decimal("0.693359375")))
_HALF_PI_HEAD = (1.5703125, 4.837512969970703e-4, 7.549533620476723e-8)
_HALF_PI_PARTS = (*_HALF_PI_HEAD, math.pi / 2 - sum(_HALF_PI_HEAD))

# The Chebyshev interpolant of erfc(x) exp(x^2) / t in t = 2 / (2 + x), for x from 0.5 to 10.1.
_ERFC = (
    *(0.282071733, 0.282679538, 0.240494183, 0.214810291, -0.0600805626),
    *(0.334410719, -0.543962135, 0.315962076, -0.0663872004),
)


def _clamp(x: Real, bound: float) -> Real:
    return where(x > bound, bound, where(x < -bound, -bound, x))


def _less_multiple(x: Real, count: Real, parts: tuple[float, ...]) -> Real:
    for part in parts:
        x = x - count * part
    return x


def _terms(x: Real, in_f32: int, in_f64: int) -> range:
    return range(in_f64 if x.is_double else in_f32)


def _small_expm1(x: Real) -> Real:
    """For |x| up to 0.5."""
    return x * polynomial(x, [1 / math.factorial(n + 1) for n in _terms(x, 9, 15)])


def exp(x: Real, doublings: int = 0) -> Real:
    """Times 2 to the power `doublings`, even where the plain result would overflow."""
    x = _clamp(x, 750 if x.is_double else 110)
    count = (x * (1 / _LN2)).glsl("RoundEven")
    mantissa = 1 + _small_expm1(_less_multiple(x, count, _LN2_PARTS))
    return _doubled(mantissa, count + doublings)


def _doubled(x: Real, count: Real) -> Real:
    """In two steps, as the whole power of two may be out of range."""
    half = (count * 0.5).glsl("Floor")
    return x * half.power_of_two() * (count - half).power_of_two()


def exp2(x: Real) -> Real:
    if x.is_double:
        x = _clamp(x, 1100)
        count = (x + 0.5).glsl("Floor")
        return _doubled(1 + _small_expm1((x - count) * _LN2), count)
    return where(x > 128, math.inf, where(x.is_nan(), x, _clamp(x, 200).glsl("Exp2")))


def expm1(x: Real) -> Real:
    return where(abs(x) < 0.5, _small_expm1(x), exp(x) - 1)


def _small_log1p(x: Real) -> Real:
    """For x from -0.5 to 1: twice the series of atanh."""
    s = x / (2 + x)
    return s * polynomial(s * s, [2 / (2 * n + 1) for n in _terms(x, 8, 17)])


def _coarse_log2(x: Real) -> Real:
    """For a positive, finite x that is not near 1."""
    if not x.is_double:
        return x.glsl("Log2")
    scaling = where(x < 1, 64, x.like(0))  # A subnormal number becomes normal.
    mantissa, exponent = (x * scaling.power_of_two()).split()
    return exponent - scaling + _small_log1p(mantissa - 1) * (1 / _LN2)


def log2(x: Real) -> Real:
    near_one = _small_log1p(x - 1) * (1 / _LN2)
    found = where((x > 0.5) & (x < 2), near_one, _coarse_log2(x))
    found = where(x.is_infinite(), x, found)
    return where(x.equals(0), -math.inf, where(~(x > 0), math.nan, found))


def log(x: Real) -> Real:
    return log2(x) * _LN2


def log10(x: Real) -> Real:
    return log2(x) * math.log10(2)


def log1p(x: Real) -> Real:
    return where((x > -0.5) & (x < 1), _small_log1p(x), log(1 + x))


def powf(x: Real, y: Real) -> Real:
    is_whole = y.floor().equals(y)
    is_odd = is_whole & ~(y * 0.5).floor().equals(y * 0.5)
    size = where(abs(x).equals(1) & ~y.is_nan(), 1, exp2(y * log2(abs(x))))
    power = where(x.has_minus() & is_odd, -size, size)
    power = where((x < 0) & ~x.is_infinite() & ~is_whole, math.nan, power)
    return where(y.equals(0) | x.equals(1), 1, power)


def cbrt(x: Real) -> Real:
    guess = exp2(log2(abs(x)) * (1 / 3))
    root = guess + (abs(x) / (guess * guess) - guess) * (1 / 3)
    return where(x.equals(0) | x.is_infinite(), x, root.with_sign_of(x))


def _small_erf(x: Real) -> Real:
    """For |x| up to 0.5."""
    scale = 2 / math.sqrt(math.pi)
    series = [scale * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(7)]
    return x * polynomial(x * x, series)


def _large_erfc(x: Real) -> Real:
    """For x from 0.5. The square of its leading bits is exact."""
    x = _clamp(x, 10.1)
    t, head = 2 / (2 + x), (x * 256).glsl("Floor") * (1 / 256)
    rest = 1 + _small_expm1((head - x) * (head + x))
    return t * polynomial(t, _ERFC) * rest * exp(-(head * head))


def erf(x: Real) -> Real:
    """As the tail is subtracted from 1, its relative error matters little."""
    size = _clamp(abs(x), 4)
    t = 2 / (2 + size)
    tail = t * polynomial(t, _ERFC) * exp2(size * size * (-1 / _LN2))
    return where(size < 0.5, _small_erf(x), (1 - tail).with_sign_of(x))


def erfc(x: Real) -> Real:
    tail = _large_erfc(abs(x))
    return where(abs(x) < 0.5, 1 - _small_erf(x), where(x < 0, 2 - tail, tail))


def sinh(x: Real) -> Real:
    grown, half = _small_expm1(abs(x)), exp(abs(x), -1)
    small = (grown + grown / (grown + 1)) * 0.5
    return where(abs(x) < 0.5, small, half - 0.25 / half).with_sign_of(x)


def cosh(x: Real) -> Real:
    half = exp(abs(x), -1)
    return half + 0.25 / half


def tanh(x: Real) -> Real:
    grown = expm1(2 * _clamp(abs(x), 20))
    return (grown / (grown + 2)).with_sign_of(x)


def asinh(x: Real) -> Real:
    size = abs(x)
    moderate = log1p(size + size * size / (1 + (1 + size * size).sqrt()))
    return where(size > 1e9, log(size) + _LN2, moderate).with_sign_of(x)


def acosh(x: Real) -> Real:
    above = x - 1
    moderate = log1p(above + (above * (x + 1)).sqrt())
    return where(x < 1, math.nan, where(x > 1e9, log(x) + _LN2, moderate))


def atanh(x: Real) -> Real:
    size = abs(x)
    return where(size > 1, math.nan, (0.5 * log1p(2 * size / (1 - size))).with_sign_of(x))


def _sine(x: Real, quarter_turns: int) -> Real:
    """Of `x` plus some quarter turns. The driver's own takes over where `x` is too large."""
    count = (x * (2 / math.pi)).glsl("RoundEven")
    rest = _less_multiple(x, count, _HALF_PI_PARTS)
    odd, even = (
        polynomial(rest * rest, [(-1) ** n / math.factorial(2 * n + first) for n in range(6)])
        for first in (1, 0)
    )
    count = count + quarter_turns
    quadrant = count - 4 * (count * 0.25).glsl("Floor")
    size = where(quadrant.equals(1) | quadrant.equals(3), even, rest * odd)
    reduced = where(quadrant > 1, -size, size)
    large = where(x.is_ordinary(), x.glsl("Cos" if quarter_turns else "Sin"), x.like(math.nan))
    return where(abs(x) < 1e4, reduced, large)


def sin(x: Real) -> Real:
    return where(x.equals(0), x, _sine(x, 0))


def cos(x: Real) -> Real:
    return _sine(x, 1)


def tan(x: Real) -> Real:
    return sin(x) / cos(x)


def atan2(y: Real, x: Real) -> Real:
    is_steep = abs(y) > abs(x)
    slope = where(is_steep, abs(x), abs(y)) / where(is_steep, abs(y), abs(x))
    slope = where(abs(x).equals(abs(y)), where(y.equals(0), 0, x.like(1)), slope)
    halved = slope / (1 + (1 + slope * slope).sqrt())
    series = [2 * (-1) ** n / (2 * n + 1) for n in _terms(x, 9, 21)]
    angle = halved * polynomial(halved * halved, series)
    angle = where(is_steep, math.pi / 2 - angle, angle)
    return where(x.has_minus(), math.pi - angle, angle).with_sign_of(y)


def atan(x: Real) -> Real:
    return atan2(x, x.like(1))


def _other_leg(x: Real) -> Real:
    return where(abs(x) > 1, math.nan, ((1 - x) * (1 + x)).sqrt())


def asin(x: Real) -> Real:
    return atan2(x, _other_leg(x))


def acos(x: Real) -> Real:
    return atan2(_other_leg(x), x)


ONLY_IN_F32 = {f"math.{name}" for name in ("erf", "erfc", "sin", "cos", "sincos", "tan")}

FUNCTIONS: dict[str, Callable[..., Real]] = {
    f"math.{function.__name__}": function
    for function in (
        *(exp, exp2, expm1, log, log2, log10, log1p, powf, cbrt, erf, erfc),
        *(sinh, cosh, tanh, asinh, acosh, atanh, sin, cos, tan, asin, acos, atan, atan2),
    )
}
