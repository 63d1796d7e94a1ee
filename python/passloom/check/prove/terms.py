"""Formulas over Python's own numbers: integers that never overflow, and doubles.

Equal formulas are one object, so two programs that compute alike need no solver. Each term knows
how little room its value needs, from which `solver.py` chooses bit-vectors and floats.
"""

import functools
import itertools
import math
import operator
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any, cast

from passloom.check.interpreter.scalars import FLOATS, Float

DOUBLE = FLOATS["f64"]
WIDEST = 128
"""The bits that a shift may add to an integer, and that a float may have as an integer."""

# In their last two operands. The first of "fma" is its addend.
_COMMUTATIVE = {"add", "mul", "and", "or", "xor", "equal"}
_COMMUTATIVE |= {"fadd", "fmul", "fma", "fequal", "identical"}
# Their least and greatest results come from the ends of their operands' spans.
_MONOTONIC = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "shl": operator.lshift,
    "shr": operator.rshift,
}

Span = tuple[int, int]
Formats = frozenset[Float]


class Term:
    """`room` is the least and the greatest value of an integer, the types that hold a float
    exactly, or None for a truth. Operands that are no terms, such as a type, come first."""

    __slots__ = ("__weakref__", "operands", "operation", "room", "serial")

    def __init__(self, operation: str, operands: tuple[Any, ...], room: Any) -> None:
        self.operation, self.operands, self.room = operation, operands, room
        self.serial = next(_serials)

    @property
    def is_float(self) -> bool:
        return type(self.room) is frozenset

    @property
    def constant(self) -> Any:
        """Its value, or None if that is open."""
        if self.operation == "float":
            return DOUBLE.from_bits(self.operands[0])
        return self.operands[0] if self.operation in ("integer", "truth") else None

    def mapped(self, function: Callable[["Term"], "Term"]) -> "Term":
        """With other operands, which must need no more room."""
        operands = (function(each) if type(each) is Term else each for each in self.operands)
        return make(self.operation, self.room, *operands)


_serials = itertools.count()
_made: weakref.WeakValueDictionary[tuple[Any, ...], Term] = weakref.WeakValueDictionary()


def make(operation: str, room: Any, *operands: Any) -> Term:
    if operation in _COMMUTATIVE and operands[-2].serial > operands[-1].serial:
        operands = (*operands[:-2], operands[-1], operands[-2])
    if (term := _made.get(key := (operation, *operands))) is None:
        term = _made[key] = Term(operation, operands, room)
    return term


def parts_of(terms: Iterable[Term], leaves: Iterable[Term] = ()) -> Iterator[Term]:
    """The terms and all that they are built from, short of the `leaves`."""
    seen, waiting = set(leaves), list(terms)
    while waiting:
        if (term := waiting.pop()) not in seen:
            seen.add(term)
            waiting += [each for each in term.operands if type(each) is Term]
            yield term


@functools.lru_cache(maxsize=1 << 14)
def variables_of(term: Term) -> frozenset[Term]:
    return frozenset(each for each in parts_of([term]) if each.operation == "variable")


def substituted(term: Term, replacements: dict[Term, Term]) -> Term:
    replace: Callable[[Term], Term]
    replace = functools.cache(lambda each: replacements.get(each) or each.mapped(replace))
    return replace(term)


# Truths

TRUE, FALSE = make("truth", None, True), make("truth", None, False)


def negation(truth: Term) -> Term:
    if truth.operation == "truth":
        return FALSE if truth is TRUE else TRUE
    return truth.operands[0] if truth.operation == "not" else make("not", None, truth)


def all_of(truths: Iterable[Term]) -> Term:
    rest = [each for each in dict.fromkeys(truths) if each is not TRUE] or [TRUE]
    return FALSE if FALSE in rest else rest[0] if len(rest) == 1 else make("all", None, *rest)


def any_of(truths: Iterable[Term]) -> Term:
    return negation(all_of(map(negation, truths)))


def choice(condition: Term, then: Term, otherwise: Term) -> Term:
    """Of two integers, or two floats."""
    if then is otherwise or condition.operation == "truth":
        return otherwise if condition is FALSE else then
    if then.is_float:
        return make("choice", then.room & otherwise.room, condition, then, otherwise)
    return make("choice", _hull(*then.room, *otherwise.room), condition, then, otherwise)


# Integers


def integer(value: int) -> Term:
    return make("integer", (+value, +value), +value)


def variable(name: object, low: int, high: int) -> Term:
    return _whole("variable", (low, high), name, low, high)


def signed_width(*spans: Span) -> int:
    return 1 + max((~end if end < 0 else end).bit_length() for span in spans for end in span)


def _signed(width: int) -> Span:
    return -(1 << width - 1), (1 << width - 1) - 1


def _hull(*values: int) -> Span:
    return min(values), max(values)


def _whole(operation: str, span: Span, *operands: Any) -> Term:
    return integer(span[0]) if span[0] == span[1] else make(operation, span, *operands)


def arithmetic(operation: str, left: Term, right: Term) -> Term:
    corners = itertools.starmap(_MONOTONIC[operation], itertools.product(left.room, right.room))
    return _whole(operation, _hull(*corners), left, right)


def bitwise(operation: str, left: Term, right: Term) -> Term:
    ceilings = [each.room[1] for each in (left, right) if each.room[0] >= 0]
    width = signed_width(left.room, right.room)
    if operation == "and" and ceilings:
        return _whole(operation, (0, min(ceilings)), left, right)
    low, high = _signed(width)
    return _whole(operation, (0 if len(ceilings) == 2 else low, high), left, right)


def quotient(dividend: Term, divisor: Term) -> Term:
    """Rounded towards zero. Where the divisor is zero it is anything."""
    most = max(map(abs, dividend.room))
    return _whole("div", (0 if _are_natural(dividend, divisor) else -most, most), dividend, divisor)


def floor_division(dividend: Term, divisor: Term) -> tuple[Term, Term]:
    """As `divmod` has it. All divisions share one `quotient`, which the solver need not open."""
    whole, zero = quotient(dividend, divisor), integer(0)
    if _are_natural(dividend, divisor):
        return whole, _whole("mod", (0, divisor.room[1]), dividend, divisor)
    width = signed_width(dividend.room, divisor.room)
    product = wrapped(width, arithmetic("mul", whole, divisor))
    rest = wrapped(width, arithmetic("sub", dividend, product))
    signs_differ = less(bitwise("xor", dividend, divisor), zero)
    is_above = all_of([signs_differ, negation(equal(product, dividend))])
    return (
        choice(is_above, arithmetic("sub", whole, integer(1)), whole),
        choice(is_above, wrapped(width, arithmetic("add", rest, divisor)), rest),
    )


def _are_natural(*values: Term) -> bool:
    return all(each.room[0] >= 0 for each in values)


def magnitude(value: Term) -> Term:
    return value if value.room[0] >= 0 else make("abs", (0, max(map(abs, value.room))), value)


def wrapped(width: int, value: Term) -> Term:
    if signed_width(value.room) > width:
        value = _unmasked(width, value)
    if signed_width(value.room) <= width:
        return value
    return make("wrap", _signed(width), width, value)


def _unmasked(width: int, value: Term) -> Term:
    """One with the same low bits, so that a number that is cast and cast back is itself again."""
    if value.operation == "wrap" and value.operands[0] >= width:
        return _unmasked(width, value.operands[1])
    for mask, other in itertools.permutations(value.operands) if value.operation == "and" else ():
        if mask.constant == (1 << width) - 1:
            return _unmasked(width, other)
    return value


def less(left: Term, right: Term) -> Term:
    if left.is_float:
        return make("fless", None, left, right)
    if left is right or left.room[0] >= right.room[1]:
        return FALSE
    return TRUE if left.room[1] < right.room[0] else make("less", None, left, right)


def equal(left: Term, right: Term) -> Term:
    """As `==` has it: 0.0 equals -0.0, and NaN nothing."""
    if left.is_float:
        return make("fequal", None, left, right)
    if left.room[1] < right.room[0] or right.room[1] < left.room[0]:
        return FALSE
    return TRUE if left is right else make("equal", None, left, right)


def identical(left: Term, right: Term) -> Term:
    """Bit for bit, except that all NaNs are alike."""
    if not left.is_float:
        return equal(left, right)
    if left.operation == right.operation == "float" and left is not right:
        return TRUE if math.isnan(left.constant) and math.isnan(right.constant) else FALSE
    return TRUE if left is right else make("identical", None, left, right)


# Floats


def floating(value: float) -> Term:
    return _floating(DOUBLE.to_bits(value))


@functools.lru_cache(maxsize=1024)
def _floating(bits: int) -> Term:
    value = DOUBLE.from_bits(bits)

    def holds(of: Float) -> bool:
        nearest = of.from_bits(of.to_bits(value)) if math.isnan(value) else of.fit(value)
        return bool(DOUBLE.to_bits(nearest) == bits)

    return make("float", frozenset(filter(holds, FLOATS.values())), bits)


@functools.cache
def _holders(of: Float) -> Formats:
    return frozenset(each for each in FLOATS.values() if each == of or each.width > of.width)


def inexact(operation: str, of: Float, *operands: Any) -> Term:
    """Its result is rounded once, to `of`."""
    return make(operation, _holders(of), of, *operands)


def exact(operation: str, value: Term) -> Term:
    """A change of sign, or a rounding to a whole number, which any type of float can hold."""
    if operation == value.operation == "fneg":
        return cast(Term, value.operands[0])
    return make(operation, value.room, value)


def rounded(of: Float, value: Term) -> Term:
    if of in value.room:
        return value
    if value.operation in ("fadd", "fmul", "fdiv", "sqrt") and value.operands[0] == DOUBLE:
        # A double has over twice the digits, so rounding through it changes nothing.
        operands = value.operands[1:]
        if all(of in each.room for each in operands):
            return inexact(value.operation, of, *operands)
    return inexact("round", of, value)


def from_bits(of: Float, bits: Term) -> Term:
    return inexact("from bits", of, _unmasked(of.width, bits))


def bits_of(of: Float, value: Term) -> Term:
    if value.operation == "from bits" and value.operands[0] == of:
        return bitwise("and", value.operands[1], integer((1 << of.width) - 1))
    return make("bits", (0, (1 << of.width) - 1), of, value)


def truncated(value: Term) -> Term:
    return make("truncated", _signed(WIDEST + 1), value)


def term_of(number: Any) -> Term:
    """Of a symbol, or of an `int` or a `float`."""
    if type(number) is float:
        return floating(number)
    return integer(number) if type(number) in (int, bool) else cast(Term, number.term)
