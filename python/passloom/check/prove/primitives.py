"""The interpreter's primitives on symbols: the few operations that are no operators."""

import functools
from typing import Any

from passloom.check.interpreter import symbols
from passloom.check.interpreter.dialects import arith
from passloom.check.interpreter.dialects import math as math_rules
from passloom.check.interpreter.scalars import Float
from passloom.check.prove import terms
from passloom.check.prove.numbers import SymbolicComplex, number_of, unknown
from passloom.check.prove.terms import term_of

symbols.complex_of.on_symbols(SymbolicComplex)
math_rules.erf.on_symbols(functools.partial(unknown, "erf"))
math_rules.erfc.on_symbols(functools.partial(unknown, "erfc"))


@arith.towards_zero.on_symbols
def _towards_zero(dividend: Any, divisor: Any) -> Any:
    return number_of(terms.quotient(term_of(dividend), term_of(divisor)))


@symbols.copysign.on_symbols
def _copysign(size: Any, sign: Any) -> Any:
    of = min(term_of(sign).room, key=lambda each: (each.width, each.precision))
    is_positive = terms.less(term_of(of.to_bits(sign)), term_of(1 << of.width - 1))
    return number_of(terms.choice(is_positive, term_of(abs(size)), term_of(-abs(size))))


@math_rules.fused.on_symbols
def _fused(of: Float, left: Any, right: Any, addend: Any) -> Any:
    return number_of(terms.inexact("fma", of, *map(term_of, (addend, left, right))))


@math_rules.modular_power.on_symbols
def _modular_power(base: Any, power: Any, modulus: int) -> Any:
    result: Any = 1
    for bit in reversed(range(term_of(power).room[1].bit_length())):
        result = result * result % modulus
        is_clear = terms.equal(term_of(power >> bit & 1), term_of(0))
        arms = term_of(result), term_of(result * base % modulus)
        result = number_of(terms.choice(is_clear, *arms))
    return result
