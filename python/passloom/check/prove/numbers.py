"""Symbols that act as Python's `int`, `float` and `complex`. Their operators build terms.

A comparison gives a plain `bool`, by asking the current path. They claim the class of the number
that they stand for, so that `isinstance` answers as it would on that number.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any, NoReturn

from passloom.check.interpreter import symbols
from passloom.check.interpreter.arrays import Array, filled
from passloom.check.interpreter.scalars import Complex, Float, Integer
from passloom.check.prove import terms
from passloom.check.prove.paths import current, decide, refuse
from passloom.check.prove.terms import DOUBLE, WIDEST, Term, term_of

_Method = Callable[[Any, Any], Any]
_EXACT_UFUNCS = ("fabs", "floor", "ceil", "trunc", "rint")
UNKNOWN_UFUNCS = (
    *("arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctan2", "arctanh", "cbrt", "cos"),
    *("cosh", "exp", "exp2", "expm1", "float_power", "fmod", "log", "log10", "log1p", "log2"),
    *("sin", "sinh", "tan", "tanh"),
)


def number_of(term: Term) -> Any:
    if term.operation in ("integer", "float"):
        return term.constant
    return SymbolicFloat(term) if term.is_float else SymbolicInt(term)


def _as_float(number: Any) -> Term:
    return term_of(DOUBLE.nearest(number) if isinstance(number, int) else number)


def _both_ways(
    on_integers: Callable[[Term, Term], Term] | None,
    on_floats: Callable[[Term, Term], Term] | None = None,
) -> tuple[_Method, _Method]:
    """An operator and its reflection."""

    def method(left: Any, right: Any) -> Any:
        if on_integers and isinstance(left, int) and isinstance(right, int):
            return number_of(on_integers(term_of(left), term_of(right)))
        if on_floats and _is_real(left) and _is_real(right):
            return number_of(on_floats(_as_float(left), _as_float(right)))
        return NotImplemented

    return method, lambda right, left: method(left, right)


def _is_real(number: Any) -> bool:
    """NumPy's float64 is a `float` too, but has rules of its own."""
    return type(number) in (bool, int, float, SymbolicInt, SymbolicFloat)


def _is_double(number: Any) -> bool:
    """Whether a double holds it exactly."""
    if isinstance(number, SymbolicInt):
        return terms.signed_width(number.term.room) <= DOUBLE.precision
    return isinstance(number, float) or float(number) == number


def _comparison(test: Callable[[Term, Term], Term]) -> _Method:
    def method(left: Any, right: Any) -> Any:
        if type(right) in (complex, SymbolicComplex):
            refuse("the comparison of a real number with a complex one")
        if not _is_real(right):
            return NotImplemented
        if isinstance(left, int) and isinstance(right, int):
            return decide(test(term_of(left), term_of(right)))
        if not (_is_double(left) and _is_double(right)):
            refuse("the comparison of a float with a long integer")
        return decide(test(_as_float(left), _as_float(right)))

    return method


def _at_most(left: Term, right: Term) -> Term:
    return terms.any_of([terms.less(left, right), terms.equal(left, right)])


def _nonzero(divisor: Term) -> Term:
    if decide(terms.equal(divisor, term_of(0.0 if divisor.is_float else 0))):
        raise ZeroDivisionError("division by zero")
    return divisor


def _shifted(operation: str, value: Term, amount: Term) -> Term:
    if decide(terms.less(amount, term_of(0))):
        raise ValueError("negative shift count")
    if amount.constant is None:
        if not decide(terms.less(amount, term_of(WIDEST))):
            refuse(f"a shift by {WIDEST} bits or more")
        amount = terms.bitwise("and", amount, term_of(WIDEST - 1))
    return terms.arithmetic(operation, value, amount)


def _quotient(dividend: Term, divisor: Term) -> Term:
    if (divisor.constant or 0) > 0 and divisor.constant.bit_count() == 1:
        return _shifted("shr", dividend, term_of(divisor.constant.bit_length() - 1))
    return terms.floor_division(dividend, _nonzero(divisor))[0]


def _remainder(dividend: Term, divisor: Term) -> Term:
    if (divisor.constant or 0) > 0 and divisor.constant.bit_count() == 1:
        return terms.bitwise("and", dividend, term_of(divisor.constant - 1))
    return terms.floor_division(dividend, _nonzero(divisor))[1]


def _double(operation: str, *operands: Term) -> Term:
    return terms.inexact(operation, DOUBLE, *operands)


def _negated(value: Term) -> Term:
    return term_of(-value.constant) if value.operation == "float" else terms.exact("fneg", value)


def converted(number: Any, of: Integer | Float | Complex) -> Any:
    """As NumPy would store it, where that drops no fraction and no imaginary part."""
    if isinstance(of, Integer) and isinstance(number, int):
        return of.fit(number)
    if isinstance(of, Integer) or (isinstance(of, Float) and isinstance(number, complex)):
        refuse(f"the conversion of a {number.__class__.__name__} to {of}")
    if isinstance(of, Float):
        return of.nearest(number) if isinstance(number, int) else of.fit(number)
    return symbols.complex_of(converted(number.real, of.part), converted(number.imag, of.part))


class SymbolicNumber(symbols.Symbol):
    __slots__ = ()

    def elements(self, of: Any) -> Array:
        return filled((), converted(self, of))

    def item(self) -> Any:
        return self

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(each, symbols.Symbol) and not _is_pythons(each) for each in inputs):
            return NotImplemented
        if method != "__call__" or options or not all(map(_is_pythons, inputs)):
            refuse(f"NumPy's {ufunc.__name__} on a Python number")
        return _ufunc(ufunc.__name__, *inputs)

    def _needs_value(self, *_: object, **__: object) -> NoReturn:
        refuse("a function that needs the number itself")

    __float__ = __complex__ = __round__ = _needs_value


def _is_pythons(number: Any) -> bool:
    return _is_real(number) or type(number) in (complex, SymbolicComplex)


class _Real(SymbolicNumber):
    __slots__ = ("term",)
    imag = 0

    def __init__(self, term: Term) -> None:
        self.term = term

    __add__, __radd__ = _both_ways(
        functools.partial(terms.arithmetic, "add"), functools.partial(_double, "fadd")
    )
    __sub__, __rsub__ = _both_ways(
        functools.partial(terms.arithmetic, "sub"),
        lambda left, right: _double("fadd", left, _negated(right)),
    )
    __mul__, __rmul__ = _both_ways(
        functools.partial(terms.arithmetic, "mul"), functools.partial(_double, "fmul")
    )
    __lt__ = _comparison(terms.less)
    __gt__ = _comparison(lambda left, right: terms.less(right, left))
    __le__ = _comparison(_at_most)
    __ge__ = _comparison(lambda left, right: _at_most(right, left))
    __eq__ = _comparison(terms.equal)
    __ne__ = _comparison(lambda left, right: terms.negation(terms.equal(left, right)))

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __pos__(self) -> Any:
        return self

    real = property(__pos__)
    conjugate = __pos__

    def __format__(self, _: str = "") -> str:
        """A mark in its place, so that printed text can be compared."""
        (spelled := current.get().spelled).append(self.term)
        return f"⟨{len(spelled) - 1}⟩"

    __str__ = __format__


class SymbolicInt(_Real):
    __slots__ = ()
    __class__ = property(lambda _: int)

    __and__, __rand__ = _both_ways(functools.partial(terms.bitwise, "and"))
    __or__, __ror__ = _both_ways(functools.partial(terms.bitwise, "or"))
    __xor__, __rxor__ = _both_ways(functools.partial(terms.bitwise, "xor"))
    __lshift__, __rlshift__ = _both_ways(functools.partial(_shifted, "shl"))
    __rshift__, __rrshift__ = _both_ways(functools.partial(_shifted, "shr"))
    __floordiv__, __rfloordiv__ = _both_ways(_quotient)
    __mod__, __rmod__ = _both_ways(_remainder)

    def __divmod__(self, divisor: Any) -> Any:
        return self // divisor, self % divisor

    def __rdivmod__(self, dividend: Any) -> Any:
        return dividend // self, dividend % self

    def __pow__(self, power: int) -> Any:
        if (power := operator.index(power)) < 0:
            refuse("a negative power")
        return math.prod([self] * power)

    def __neg__(self) -> Any:
        return 0 - self

    def __invert__(self) -> Any:
        return -1 - self

    def __abs__(self) -> Any:
        return number_of(terms.magnitude(self.term))

    def __index__(self) -> int:
        return current.get().value_of(self.term)

    def __hash__(self) -> int:
        return hash(self.__index__())

    def __trunc__(self) -> Any:
        return self

    def bit_count(self) -> Any:
        return sum(abs(self) >> bit & 1 for bit in range(terms.signed_width(self.term.room)))

    def bit_length(self) -> Any:
        size, length = terms.magnitude(self.term), term_of(0)
        for bit in range(terms.signed_width(size.room)):
            length = terms.choice(terms.less(size, term_of(1 << bit)), length, term_of(bit + 1))
        return number_of(length)

    def to_bytes(self, length: int, byteorder: str) -> list[Any]:
        order = range(length) if byteorder == "little" else reversed(range(length))
        return [self >> 8 * at & 0xFF for at in order]

    def fit(self, of: Integer | Float) -> Any:
        if isinstance(of, Float):
            return number_of(terms.inexact("round", of, self.term))
        return number_of(terms.wrapped(of.width, self.term))

    def from_bits(self, of: Float) -> Any:
        return number_of(terms.from_bits(of, self.term))


class SymbolicFloat(_Real):
    __slots__ = ()
    __class__ = property(lambda _: float)

    __truediv__, __rtruediv__ = _both_ways(
        None, lambda left, right: _double("fdiv", left, _nonzero(right))
    )
    __hash__ = __int__ = SymbolicNumber._needs_value

    def __neg__(self) -> Any:
        return number_of(_negated(self.term))

    def __abs__(self) -> Any:
        return number_of(terms.exact("fabs", self.term))

    def __trunc__(self) -> Any:
        if not abs(self) < 2.0**WIDEST:
            refuse(f"an integer of over {WIDEST} bits")
        return number_of(terms.truncated(self.term))

    def fit(self, of: Float) -> Any:
        return number_of(terms.rounded(of, self.term))

    def to_bits(self, of: Float) -> Any:
        return number_of(terms.bits_of(of, terms.rounded(of, self.term)))


class SymbolicComplex(SymbolicNumber):
    __slots__ = ("imag", "real")
    __class__ = property(lambda _: complex)

    def __init__(self, real: Any, imag: Any) -> None:
        self.real, self.imag = real, imag

    def __add__(self, other: Any) -> Any:
        if type(other) not in (complex, SymbolicComplex):
            refuse("a sum of a complex number and a real one")
        return symbols.complex_of(self.real + other.real, self.imag + other.imag)

    __radd__ = __add__

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __neg__(self) -> Any:
        return SymbolicComplex(-self.real, -self.imag)

    def __eq__(self, other: Any) -> Any:
        return self.real == other.real and self.imag == other.imag

    def __bool__(self) -> bool:
        return bool(self != 0)

    __hash__ = SymbolicNumber._needs_value

    def conjugate(self) -> Any:
        return SymbolicComplex(self.real, -self.imag)


def _ufunc(name: str, *numbers: Any) -> Any:
    """As NumPy computes it on doubles."""
    if name == "conjugate":
        return numbers[0].conjugate()
    if any(isinstance(each, complex) for each in numbers):
        parts = [part for each in numbers for part in (each.real, each.imag)]
        if name == "absolute":
            return unknown(f"complex {name}", *parts)
        return SymbolicComplex(*(unknown(f"{part} {name}", *parts) for part in ("re", "im")))
    if all(isinstance(each, int) for each in numbers):
        refuse(f"NumPy's {name} on a Python integer")
    if name == "copysign":
        return symbols.copysign(*numbers)
    if name in _EXACT_UFUNCS:
        return number_of(terms.exact(name, term_of(*numbers)))
    if name in ("divide", "sqrt"):
        return number_of(_double("fdiv" if name == "divide" else name, *map(_as_float, numbers)))
    if name not in UNKNOWN_UFUNCS:
        refuse(f"NumPy's {name} on a Python number")
    return unknown(name, *numbers)


def unknown(name: str, *numbers: Any) -> Any:
    """A function that the solver lacks. What is proved of it holds for any function."""
    return number_of(_double("unknown", name, *map(_as_float, numbers)))  # type: ignore[arg-type]
