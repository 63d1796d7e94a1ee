"""NumPy's ufuncs on scalars: one op of MLIR's where there is one, and else a formula."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from mlir import ir

from passloom.array.emitter import scalars
from passloom.array.graph.errors import UnsupportedError
from passloom.array.graph.nodes import BOOL
from passloom.storage.arrays import DType
from passloom_plugin.core.building import Value, emit, integer, integer_attr

_SINGLE = np.dtype(np.float32)

# By the kinds of dtype that each op serves.
_OPS: dict[str, dict[str, str]] = {
    "add": {"b": "arith.ori", "iu": "arith.addi", "f": "arith.addf", "c": "complex.add"},
    "subtract": {"iu": "arith.subi", "f": "arith.subf", "c": "complex.sub"},
    "multiply": {"b": "arith.andi", "iu": "arith.muli", "f": "arith.mulf", "c": "complex.mul"},
    "divide": {"f": "arith.divf", "c": "complex.div"},
    "negative": {"f": "arith.negf", "c": "complex.neg"},
    "absolute": {"i": "math.absi", "f": "math.absf", "c": "complex.abs"},
    "minimum": {"b": "arith.andi", "i": "arith.minsi", "u": "arith.minui", "f": "arith.minimumf"},
    "maximum": {"b": "arith.ori", "i": "arith.maxsi", "u": "arith.maxui", "f": "arith.maximumf"},
    "power": {"f": "math.powf"},
    "fmod": {"f": "arith.remf"},
    "fabs": {"f": "math.absf"},
    "rint": {"f": "math.roundeven"},
    "conjugate": {"c": "complex.conj"},
    "sign": {"c": "complex.sign"},
    "real": {"c": "complex.re"},
    "imag": {"c": "complex.im"},
    "equal": {"c": "complex.eq"},
    "not_equal": {"c": "complex.neq"},
    **{f"bitwise_{name}": {"biu": f"arith.{name}i"} for name in ("and", "or", "xor")},
    **{
        name: {"f": f"math.{name}", "c": f"complex.{name}"}
        for name in ("exp", "expm1", "log", "log1p", "sqrt", "sin", "cos", "tan", "tanh")
    },
    **{
        name: {"f": f"math.{name.replace('arc', 'a')}"}
        for names in (
            "exp2 log2 log10 cbrt sinh cosh floor ceil trunc copysign isnan isinf isfinite",
            "arcsin arccos arctan arctan2 arcsinh arccosh arctanh",
        )
        for name in names.split()
    },
}
# The predicates of arith.cmpf, and those of arith.cmpi with and without a sign.
_PREDICATES = {
    "equal": (1, 0, 0),
    "not_equal": (13, 1, 1),
    "less": (4, 2, 6),
    "less_equal": (5, 3, 7),
    "greater": (2, 4, 8),
    "greater_equal": (3, 5, 9),
}


def _operator(name: str) -> Callable[..., "Scalar"]:
    return lambda *operands: call(name, *operands)


@dataclass(frozen=True, eq=False)
class Scalar:
    """A value with its dtype, on which formulas can be written as in NumPy."""

    value: Value
    dtype: DType

    __add__, __sub__ = _operator("add"), _operator("subtract")
    __mul__, __truediv__ = _operator("multiply"), _operator("divide")
    __lt__, __gt__ = _operator("less"), _operator("greater")
    __and__, __or__ = _operator("bitwise_and"), _operator("bitwise_or")
    __xor__, __invert__ = _operator("bitwise_xor"), _operator("invert")
    __abs__, __neg__ = _operator("absolute"), _operator("negative")
    equals, differs = _operator("equal"), _operator("not_equal")

    def like(self, number: Any) -> "Scalar":
        if isinstance(number, Scalar):
            return number
        return Scalar(scalars.number(number, self.dtype), self.dtype)

    def astype(self, dtype: DType) -> "Scalar":
        return Scalar(scalars.cast(self.value, self.dtype, dtype), dtype)


def where(condition: Scalar, chosen: Any, other: Any) -> Scalar:
    model = chosen if isinstance(chosen, Scalar) else other
    choices = (model.like(each).value for each in (chosen, other))
    return Scalar(emit("arith.select", condition.value, *choices), model.dtype)


def call(name: str, first: Scalar, *others: Any) -> Scalar:
    operands, kind = [first, *map(first.like, others)], first.dtype.kind
    if first.dtype == np.float16:  # As NumPy does.
        single = call(name, *(each.astype(_SINGLE) for each in operands))
        return single.astype(first.dtype) if single.dtype == _SINGLE else single
    if op := _for_kind(_OPS, name, kind):
        value = emit(op, *(each.value for each in operands))
        if value.type == first.value.type:
            return Scalar(value, first.dtype)
        return Scalar(value, BOOL if value.type == integer(1) else scalars.real_dtype(first.dtype))
    if name in _PREDICATES and kind != "c":
        return _compared(name, *operands)
    if (formula := _for_kind(_FORMULAS, name, kind)) is None:
        raise UnsupportedError(f"numpy.{name} is not supported for {first.dtype}")
    result: Scalar = formula(*operands)
    return result


def _for_kind(table: dict[str, dict[str, Any]], name: str, kind: str) -> Any:
    return next((each for kinds, each in table.get(name, {}).items() if kind in kinds), None)


def _compared(name: str, a: Scalar, b: Scalar) -> Scalar:
    values, kind = [a.value, b.value], a.dtype.kind
    if a.dtype != b.dtype:  # Only int64 and uint64, which no dtype holds both of.
        widen = {"i": "arith.extsi", "u": "arith.extui"}
        values, kind = [emit(widen[n.dtype.kind], n.value, to=integer(128)) for n in (a, b)], "i"
    predicate = integer_attr(_PREDICATES[name]["fi".find(kind)])
    op = "arith.cmpf" if kind == "f" else "arith.cmpi"
    return Scalar(emit(op, *values, predicate=predicate), BOOL)


def _parts(z: Scalar) -> list[Scalar]:
    return [call("real", z), call("imag", z)]


def _divided(op: str, a: Scalar, b: Scalar) -> Scalar:
    """NumPy gives 0 for a divisor of 0, and lets the least integer over -1 wrap around."""
    is_signed = a.dtype.kind == "i"
    traps = b.equals(0) | b.equals(-1) if is_signed else b.equals(0)
    name = f"arith.{op}si" if is_signed else f"arith.{op.removeprefix('floor')}ui"
    result = Scalar(emit(name, a.value, where(traps, 1, b).value), a.dtype)
    return result if op == "rem" else where(traps, a * b, result)


def _needs_turn(rest: Scalar, b: Scalar) -> Scalar:
    """Whether a remainder in C's sense has the wrong sign for Python's."""
    return rest.differs(0) & ((rest < 0) ^ (b < 0))


def _remainder(a: Scalar, b: Scalar) -> Scalar:
    rest = call("fmod", a, b)
    return where(_needs_turn(rest, b), rest + b, rest)


def _floor_divide(a: Scalar, b: Scalar) -> Scalar:
    rest = call("fmod", a, b)
    quotient = (a - rest) / b - _needs_turn(rest, b).astype(a.dtype)
    return where(b.equals(0), a / b, call("rint", quotient))


def _integer_power(base: Scalar, exponent: Scalar) -> Scalar:
    result = base.like(1)
    for bit in range(8 * base.dtype.itemsize - (base.dtype.kind == "i")):
        result, base = where((exponent & 1 << bit).differs(0), result * base, result), base * base
    return result


def _complex_power(base: Scalar, exponent: Scalar) -> Scalar:
    power = call("exp", call("log", base) * exponent)
    at_zero = where(call("real", exponent) > 0, base, complex(math.nan, math.nan))
    return where(exponent.equals(0), 1, where(base.equals(0), at_zero, power))


def _shifted(op: str, a: Scalar, count: Scalar) -> Scalar:
    fits = ~(count < 0) & (count < 8 * a.dtype.itemsize)
    shifted = Scalar(emit(op, a.value, where(fits, count, 0).value), a.dtype)
    return where(fits, shifted, -(a < 0).astype(a.dtype) if op == "arith.shrsi" else 0)


def _log_of_sum(exp: str, scale: float, a: Scalar, b: Scalar) -> Scalar:
    rest = call("log1p", call(exp, -abs(where(a.equals(b), 0, a - b))))
    return call("maximum", a, b) + rest * scale


def _hypot(a: Scalar, b: Scalar) -> Scalar:
    pair = emit("complex.create", a.value, b.value, to=_complex_of(a))
    return Scalar(emit("complex.abs", pair), a.dtype)


def _complex_of(real: Scalar) -> ir.Type:
    return ir.ComplexType.get(real.value.type)


def _unless_nan(name: str, a: Scalar, b: Scalar) -> Scalar:
    return where(a.differs(a), b, where(b.differs(b), a, call(name, a, b)))


def _sign_bit(x: Scalar) -> Scalar:
    return call("copysign", x.like(1), x) < 0


def _same(x: Scalar) -> Scalar:
    return x


def _always(answer: bool) -> Callable[[Scalar], Scalar]:
    return lambda _: Scalar(scalars.number(answer, BOOL), BOOL)


def _either_part(name: str) -> Callable[[Scalar], Scalar]:
    return lambda z: call("bitwise_or", *(call(name, part) for part in _parts(z)))


_FORMULAS: dict[str, dict[str, Callable[..., Scalar]]] = {
    **{name: {"biuf": _same} for name in ("real", "conjugate")},
    **{name: {"biu": _same} for name in ("absolute", "floor", "ceil", "trunc")},
    **{name: {"f": lambda x: x * (math.pi / 180)} for name in ("radians", "deg2rad")},
    **{name: {"f": lambda x: x * (180 / math.pi)} for name in ("degrees", "rad2deg")},
    **{name: {"biu": _always(False), "c": _either_part(name)} for name in ("isnan", "isinf")},
    "isfinite": {"biu": _always(True), "c": lambda z: ~(call("isnan", z) | call("isinf", z))},
    "positive": {"iufc": _same},
    "negative": {"iu": lambda x: x.like(0) - x},
    "invert": {"biu": lambda x: x ^ ~np.zeros((), x.dtype)},
    "imag": {"biuf": lambda x: x.like(0)},
    "square": {"biufc": lambda x: x * x},
    "reciprocal": {"fc": lambda x: x.like(1) / x},
    "sign": {"iuf": lambda x: where(x > 0, 1, where(x < 0, -x.like(1), x))},
    "signbit": {"f": _sign_bit},
    "heaviside": {"f": lambda x, y: where(x > 0, 1, where(x < 0, 0, where(x.equals(0), y, x)))},
    "fmin": {"biuf": functools.partial(_unless_nan, "minimum")},
    "fmax": {"biuf": functools.partial(_unless_nan, "maximum")},
    "fmod": {"iu": functools.partial(_divided, "rem")},
    "remainder": {"iuf": _remainder},
    "floor_divide": {"iu": functools.partial(_divided, "floordiv"), "f": _floor_divide},
    "power": {"iu": _integer_power, "c": _complex_power},
    "float_power": {"fc": functools.partial(call, "power")},
    "left_shift": {"iu": functools.partial(_shifted, "arith.shli")},
    "right_shift": {
        "i": functools.partial(_shifted, "arith.shrsi"),
        "u": functools.partial(_shifted, "arith.shrui"),
    },
    "hypot": {"f": _hypot},
    "logaddexp": {"f": functools.partial(_log_of_sum, "exp", 1)},
    "logaddexp2": {"f": functools.partial(_log_of_sum, "exp2", 1 / math.log(2))},
}
