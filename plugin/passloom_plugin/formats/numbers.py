"""Integers in the IR with Python's operators, which a level format computes with."""

from collections.abc import Callable
from numbers import Integral
from typing import Any, NoReturn

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, constant, emit, integer_attr
from passloom_plugin.core.indices import Index

_Operator = Callable[["Number", object], "Number"]


def unwrap(number: object) -> Index:
    if isinstance(number, Number):
        return number.index
    if not isinstance(number, Integral):
        raise TypeError(f"a format computes with integers, not with {number!r}")
    return number if isinstance(number, bool) else int(number)


def _both(function: Callable[[Index, Index], Index]) -> tuple[_Operator, _Operator]:
    """An operator, and its reflection."""
    return (
        lambda self, other: Number(function(self.index, unwrap(other))),
        lambda self, other: Number(function(unwrap(other), self.index)),
    )


def _op(name: str, predicate: int | None = None) -> Callable[[Index, Index], Index]:
    def build(*operands: Index) -> Value:
        types = (each.type for each in operands if not isinstance(each, int))
        of = next(types, ir.IndexType.get())
        values = (constant(of, each) if isinstance(each, int) else each for each in operands)
        attributes = {} if predicate is None else {"predicate": integer_attr(predicate)}
        return emit(f"arith.{name}", *values, to=None, **attributes)

    return build


class Number:
    """It acts as an int64 does in NumPy, but divides only what is not negative."""

    def __init__(self, index: Index) -> None:
        self.index = index

    __add__, __radd__ = _both(ix.add)
    __sub__, __rsub__ = _both(ix.sub)
    __mul__, __rmul__ = _both(ix.mul)
    __floordiv__, __rfloordiv__ = _both(ix.div)
    __mod__, __rmod__ = _both(ix.rem)
    __lshift__, __rlshift__ = _both(_op("shli"))
    __rshift__, __rrshift__ = _both(_op("shrsi"))
    __and__, __rand__ = _both(_op("andi"))
    __or__, __ror__ = _both(_op("ori"))
    __xor__, __rxor__ = _both(_op("xori"))
    __lt__, __gt__ = _both(_op("cmpi", 2))
    __le__, __ge__ = _both(_op("cmpi", 3))
    __eq__ = _both(_op("cmpi", 0))[0]  # type: ignore[assignment]
    __ne__ = _both(_op("cmpi", 1))[0]  # type: ignore[assignment]

    def __neg__(self) -> "Number":
        return Number(ix.sub(0, self.index))

    def __invert__(self) -> "Number":
        return Number(_op("xori")(self.index, -1))

    def __bool__(self) -> NoReturn:
        raise TypeError("a format's index is known only at run time: use &, | or level.where")


class Functions:
    """What a format needs besides operators."""

    @staticmethod
    def where(condition: Any, a: object, b: object) -> Number:
        return Number(ix.select(condition.index, unwrap(a), unwrap(b)))

    @staticmethod
    def minimum(a: object, b: object) -> Number:
        return Number(_op("minsi")(unwrap(a), unwrap(b)))

    @staticmethod
    def maximum(a: object, b: object) -> Number:
        return Number(_op("maxsi")(unwrap(a), unwrap(b)))

    @staticmethod
    def popcount(number: object) -> Number:
        return Number(emit("math.ctpop", ix.value(unwrap(number))))
