"""Lets the rules run on numbers whose value is left open, which is how `check/prove/` proves.

A symbol has the operators of Python's `int`, `float` or `complex`, so most rules take one as it is.
What Python cannot overload, such as `math.copysign`, a rule does through a `Primitive`. Anything
else that needs a symbol's value ends the proof, and never gives a wrong answer.
"""

import math
from collections.abc import Callable
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Symbol:
    """`of` is a type of `scalars.py`, whose methods hand a symbol on to these."""

    __slots__ = ()

    def fit(self, of: Any) -> Any:
        raise NotImplementedError

    def to_bits(self, of: Any) -> Any:
        raise NotImplementedError

    def from_bits(self, of: Any) -> Any:
        raise NotImplementedError

    def elements(self, of: Any) -> Any:
        """As an argument, or as what an `interpret` method gives: an array of values of `of`."""
        raise NotImplementedError


class Primitive:
    """A function of numbers, to which the prover adds a form for symbols."""

    def __init__(self, on_numbers: Callable[..., Any]) -> None:
        self._on_numbers = self._on_symbols = on_numbers

    def __call__(self, *arguments: Any) -> Any:
        for each in arguments:
            if isinstance(each, Symbol):
                return self._on_symbols(*arguments)
        return self._on_numbers(*arguments)

    def on_symbols(self, function: _Function) -> _Function:
        self._on_symbols = function
        return function


copysign = Primitive(math.copysign)
complex_of = Primitive(complex)


def is_nan(number: complex) -> bool:
    return number != number


def is_infinite(number: complex) -> bool:
    return abs(number.real) == math.inf or abs(number.imag) == math.inf


def is_finite(number: float) -> bool:
    return abs(number) < math.inf
