"""What NumPy's element-wise functions give, in terms of Python's operators and the rules."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from passloom.check.interpreter.code import Op
from passloom.check.interpreter.dialects.arith import extremum
from passloom.check.interpreter.elementwise import ieee
from passloom.check.interpreter.symbols import copysign, is_finite, is_infinite, is_nan
from passloom.check.prove.numbers import UNKNOWN_UFUNCS

Meaning = Callable[..., Any]


def _of(**functions: Callable[..., Any]) -> dict[str, Meaning]:
    return {name: lambda _, *numbers, f=f: f(*numbers) for name, f in functions.items()}


def _shift(op: Op, value: int, amount: int) -> int:
    if not 0 <= amount < op.type.width:
        return -1 if value < 0 and op.name == "right_shift" else 0
    return value >> amount if op.name == "right_shift" else value << amount


def _extremum(name: str) -> Meaning:
    """NumPy's choice between 0 and -0 varies with the processor."""
    either = {"fastmath": "#arith.fastmath<nsz>"}
    return lambda op, *numbers: extremum(op.as_scalar(name, op.type, **either), *numbers)


_SUMS = _of(
    add=operator.add,
    subtract=operator.sub,
    negative=operator.neg,
    equal=operator.eq,
    not_equal=operator.ne,
    conjugate=lambda x: x.conjugate(),
)
_REAL = _SUMS | _of(
    multiply=operator.mul,
    positive=operator.pos,
    absolute=abs,
    square=lambda x: x * x,
    less=operator.lt,
    less_equal=operator.le,
    greater=operator.gt,
    greater_equal=operator.ge,
    logical_and=lambda x, y: bool(x) and bool(y),
    logical_or=lambda x, y: bool(x) or bool(y),
    logical_xor=lambda x, y: bool(x) != bool(y),
    logical_not=operator.not_,
    sign=lambda x: 1 if x > 0 else -1 if x < 0 else 0 if x == 0 else x,
)
_BITS = _REAL | _of(
    bitwise_and=operator.and_,
    bitwise_or=operator.or_,
    bitwise_xor=operator.xor,
    maximum=max,
    minimum=min,
)
_FUNCTIONS = (*UNKNOWN_UFUNCS, "divide", "sqrt", "fabs", "floor", "ceil", "trunc", "rint")

MEANINGS: dict[str, dict[str, Meaning]] = {
    "b": _BITS | _of(invert=operator.not_),
    "i": _BITS
    | {"left_shift": _shift, "right_shift": _shift}
    | _of(
        invert=operator.invert,
        floor_divide=lambda x, y: x // y if y else 0,
        remainder=lambda x, y: x % y if y else 0,
        power=lambda x, y: x**y,
    ),
    "f": _REAL
    | _of(**{name: functools.partial(ieee, getattr(np, name)) for name in _FUNCTIONS})
    | _of(
        copysign=copysign,
        isnan=is_nan,
        isinf=is_infinite,
        isfinite=is_finite,
        signbit=lambda x: copysign(1.0, x) < 0,
    )
    | {"maximum": _extremum("arith.maximumf"), "minimum": _extremum("arith.minimumf")}
    | {"fmax": _extremum("arith.maxnumf"), "fmin": _extremum("arith.minnumf")},
    "c": _SUMS,
}
"""By the kind of the operands' dtype, and by name. Each takes an op of that name, and numbers."""
MEANINGS["u"] = MEANINGS["i"]
