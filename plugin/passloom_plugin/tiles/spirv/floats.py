"""Rules for arithmetic on floats, and for conversions to and from them."""

import math
from collections.abc import Callable

from mlir import ir
from mlir.dialects.arith import CmpFPredicate

from passloom_plugin.core.building import Value, Values, integer, read_integer
from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.tiles.spirv import rounding
from passloom_plugin.tiles.spirv.functions import FUNCTIONS, ONLY_IN_F32, cos, sin
from passloom_plugin.tiles.spirv.instructions import (
    arithmetic,
    bitcast,
    instruction,
    literal,
    predicate,
    resize,
)
from passloom_plugin.tiles.spirv.integers import number, power_by_squaring
from passloom_plugin.tiles.spirv.reals import Real, Truth, where
from passloom_plugin.tiles.spirv.structure import loop_while
from passloom_plugin.tiles.spirv.translation import Rules, lane_type
from passloom_plugin.tiles.spirv.types import bits_of, is_bool, word

RULES = Rules()

_ARITHMETIC = {"arith.addf": "FAdd", "arith.subf": "FSub", "arith.mulf": "FMul"}
_RELATIONS = {
    "EQ": "Equal",
    "NE": "NotEqual",
    "LT": "LessThan",
    "LE": "LessThanEqual",
    "GT": "GreaterThan",
    "GE": "GreaterThanEqual",
}


def _is_fast(op: ir.Operation) -> bool:
    return bool(op.attributes["fastmath"] == ir.Attribute.parse("#arith.fastmath<fast>"))


@RULES.on_lanes(*_ARITHMETIC)
def _arithmetic(op: ir.Operation, a: Value, b: Value) -> Value:
    return (instruction if _is_fast(op) else arithmetic)(_ARITHMETIC[op.name], a, b)


@RULES.on_lanes("arith.divf")
def _divide(op: ir.Operation, a: Value, b: Value) -> Value:
    return instruction("FDiv", a, b) if _is_fast(op) else _widely(rounding.quotient, a, b)


@RULES.on_lanes("math.sqrt")
def _square_root(op: ir.Operation, value: Value) -> Value:
    return instruction("GL.Sqrt", value) if _is_fast(op) else _widely(rounding.square_root, value)


@RULES.on_lanes("math.fma", "vector.fma")
def _multiply_and_add(op: ir.Operation, *operands: Value) -> Value:
    """A driver may round the product. In f32, that of two f16 needs no rounding."""
    return _widely(lambda *reals: Real(arithmetic("GL.Fma", *(x.value for x in reals))), *operands)


def _widely(formula: Callable[..., Real], *operands: Value) -> Value:
    """Computes in f32 for f16."""
    of = operands[0].type
    wide = of if bits_of(of) > 16 else ir.F32Type.get()
    return _as_float(formula(*(Real(_as_float(each, wide)) for each in operands)).value, of)


@RULES.on_lanes("arith.cmpf")
def _compare(op: ir.Operation, a: Value, b: Value) -> Value:
    name = CmpFPredicate(read_integer(op, "predicate")).name
    if name in ("AlwaysFalse", "AlwaysTrue"):
        return literal(integer(1), name == "AlwaysTrue")
    if name in ("ORD", "UNO"):
        is_unordered = Real(a).is_nan() | Real(b).is_nan()
        return (is_unordered if name == "UNO" else ~is_unordered).value
    return predicate(("FOrd" if name[0] == "O" else "FUnord") + _RELATIONS[name[1:]], a, b)


def _as_float(value: Value, to: ir.Type) -> Value:
    """Marked as exact, or a driver may drop a rounding that is widened again."""
    return value if value.type == to else arithmetic("FConvert", value, to=to)


@RULES.on_lanes("arith.extf", "arith.truncf")
def _resize(op: ir.Operation, value: Value) -> Value:
    if "roundingmode" in op.attributes and read_integer(op, "roundingmode"):
        raise PassError(op, "Vulkan rounds only to the nearest even")
    return _as_float(value, lane_type(op))


@RULES.on_lanes("arith.sitofp", "arith.uitofp")
def _from_integer(op: ir.Operation, value: Value) -> Value:
    signed = op.name == "arith.sitofp"
    name = "ConvertSToF" if signed else "ConvertUToF"
    return instruction(name, number(value, signed=signed), to=lane_type(op))


@RULES.on_lanes("arith.fptosi", "arith.fptoui")
def _to_integer(op: ir.Operation, value: Value) -> Value:
    name, to = "ConvertFToS" if op.name == "arith.fptosi" else "ConvertFToU", lane_type(op)
    return resize(instruction(name, value, to=word() if is_bool(to) else to), to)


@RULES.on_lanes("arith.bitcast")
def _bitcast(op: ir.Operation, value: Value) -> Value:
    return bitcast(value, lane_type(op))


def _widened(op: ir.Operation, value: Value) -> Real:
    if bits_of(value.type) == 64 and op.name in ONLY_IN_F32:
        raise PassError(op, f"Vulkan has no '{op.name}' on f64")
    return Real(value if bits_of(value.type) > 16 else _as_float(value, ir.F32Type.get()))


@RULES.on_lanes(*FUNCTIONS)
def _transcendental(op: ir.Operation, *operands: Value) -> Value:
    result = FUNCTIONS[op.name](*(_widened(op, each) for each in operands))
    return _as_float(result.value, lane_type(op))


@RULES.on_lanes("math.sincos")
def _sine_and_cosine(op: ir.Operation, value: Value) -> Values:
    return [_as_float(function(_widened(op, value)).value, value.type) for function in (sin, cos)]


@RULES.on_lanes("math.fpowi")
def _whole_power(op: ir.Operation, base: Value, exponent: Value) -> Value:
    exponent = number(exponent, signed=True)
    wide = _widened(op, base).value
    power = Real(power_by_squaring(wide, exponent, lambda a, b: arithmetic("FMul", a, b)))
    is_negative = Truth(predicate("SLessThan", exponent, literal(exponent.type, 0)))
    return _as_float(where(is_negative, 1 / power, power).value, base.type)


def extreme(a: Real, b: Real, *, largest: bool, keeps_nan: bool) -> Real:
    """GLSL's minimum and maximum are undefined for NaN, and do not order the zeros."""
    low, high = (b, a) if largest else (a, b)
    first_wins = (low < high) | (low.equals(high) & low.has_minus())
    return where(first_wins | (a if keeps_nan else b).is_nan(), a, b)


def _truncate(x: Real) -> Real:
    return abs(x).floor().with_sign_of(x)


def _round(x: Real) -> Real:
    """Halves go away from zero."""
    whole = abs(x).floor()
    return where(abs(x) - whole < 0.5, whole, whole + 1).with_sign_of(x)


def _round_to_even(x: Real) -> Real:
    """Lavapipe's `RoundEven` takes 1.5 to 1 in f64."""
    whole = abs(x).floor()
    is_odd, rest = ~(whole * 0.5).floor().equals(whole * 0.5), abs(x) - whole
    return where((rest > 0.5) | rest.equals(0.5) & is_odd, whole + 1, whole).with_sign_of(x)


def _reciprocal_root(x: Real) -> Real:
    return where((x > 0) & ~x.is_infinite(), x.glsl("InverseSqrt"), 1 / x.sqrt())


def _remainder(x: Real, y: Real) -> Real:
    """By long division, in which each step is exact; `OpFRem` rounds its quotient."""
    is_undefined = ~(abs(y) > 0) | ~(abs(x) < math.inf)
    rest, divisor = where(is_undefined, math.nan, abs(x)), abs(y)
    (largest,) = loop_while(
        [divisor.value],
        lambda part: (Real(part) * 2 <= rest).value,
        lambda part: [(Real(part) * 2).value],
    )

    def subtract(left: Value, multiple: Value) -> Values:
        whole, part = Real(left), Real(multiple)
        return [where(part <= whole, whole - part, whole).value, (part * 0.5).value]

    left, _ = loop_while(
        [rest.value, largest], lambda left, _: (divisor <= Real(left)).value, subtract
    )
    return Real(left).with_sign_of(x)


def _is_normal(x: Real) -> Truth:
    smallest = 2.0 ** {16: -14, 32: -126, 64: -1022}[bits_of(x.value.type)]
    return (x.like(smallest) <= abs(x)) & ~x.is_infinite()


_FORMULAS: dict[str, Callable[..., Real | Truth]] = {
    "arith.maximumf": lambda a, b: extreme(a, b, largest=True, keeps_nan=True),
    "arith.minimumf": lambda a, b: extreme(a, b, largest=False, keeps_nan=True),
    "arith.maxnumf": lambda a, b: extreme(a, b, largest=True, keeps_nan=False),
    "arith.minnumf": lambda a, b: extreme(a, b, largest=False, keeps_nan=False),
    "arith.remf": _remainder,
    "math.clampf": lambda x, low, high: where(x < low, low, where(x > high, high, x)),
    "arith.negf": Real.__neg__,
    "math.absf": Real.__abs__,
    "math.ceil": lambda x: (-(-x).floor()).with_sign_of(x),
    "math.floor": Real.floor,
    "math.roundeven": _round_to_even,
    "math.rsqrt": _reciprocal_root,
    "math.copysign": Real.with_sign_of,
    "math.round": _round,
    "math.trunc": _truncate,
    "math.isnan": Real.is_nan,
    "math.isinf": Real.is_infinite,
    "math.isfinite": lambda x: abs(x) < math.inf,
    "math.isnormal": _is_normal,
}


@RULES.on_lanes(*_FORMULAS)
def _formula(op: ir.Operation, *operands: Value) -> Value:
    return _FORMULAS[op.name](*map(Real, operands)).value
