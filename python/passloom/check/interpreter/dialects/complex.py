"""The complex dialect."""

from collections.abc import Callable
from typing import Any

import numpy as np

from passloom.check.interpreter.code import Op
from passloom.check.interpreter.dialects import arith
from passloom.check.interpreter.elementwise import elementwise, ieee
from passloom.check.interpreter.machine import Frame, rule
from passloom.check.interpreter.scalars import boolean
from passloom.check.interpreter.symbols import complex_of

_UFUNCS: dict[str, Callable[..., Any]] = {
    f"complex.{name}": getattr(np, name)
    for name in (
        *("abs", "angle", "conj", "cos", "exp", "expm1", "log", "log1p", "pow"),
        *("sign", "sin", "sqrt", "tan", "tanh"),
    )
} | {
    "complex.div": np.divide,
    "complex.powi": np.power,
    "complex.rsqrt": lambda value: 1 / np.sqrt(value),
    "complex.atan2": lambda y, x: -1j * np.log((x + 1j * y) / np.sqrt(x * x + y * y)),
}


@rule("complex.constant")
def constant(frame: Frame, op: Op) -> complex:
    return complex(*op.attributes["value"])


@elementwise(*_UFUNCS)
def function(op: Op, *numbers: complex) -> Any:
    return op.type.fit(ieee(_UFUNCS[op.name], *numbers))


@elementwise("complex.mul")
def mul(op: Op, left: complex, right: complex) -> Any:
    """By the textbook formula, with each step rounded."""
    fit = op.type.part.fit
    real = fit(left.real * right.real) - fit(left.imag * right.imag)
    imaginary = fit(left.imag * right.real) + fit(left.real * right.imag)
    return complex_of(fit(real), fit(imaginary))


elementwise("complex.add")(lambda op, left, right: op.type.fit(left + right))
elementwise("complex.sub")(lambda op, left, right: op.type.fit(left - right))
elementwise("complex.neg")(lambda op, value: -value)
elementwise("complex.create")(lambda op, real, imaginary: complex_of(real, imaginary))
elementwise("complex.re")(lambda op, value: value.real)
elementwise("complex.im")(lambda op, value: value.imag)
elementwise("complex.eq")(lambda op, left, right: boolean(left == right))
elementwise("complex.neq")(lambda op, left, right: boolean(left != right))
elementwise("complex.bitcast")(arith.bitcast)
