"""The operators and methods of an array, which a `Tensor` and a traced value have alike."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np

from passloom.operations import operations

_Method = Callable[..., Any]


def _operator(ufunc: np.ufunc) -> _Method:
    return lambda *operands: operations.operator(ufunc, *operands)


def _both_ways(ufunc: np.ufunc) -> tuple[_Method, _Method]:
    return _operator(ufunc), lambda self, other: operations.operator(ufunc, other, self)


def _method(function: _Method) -> _Method:
    def method(*arguments: Any, **keywords: Any) -> Any:
        return function(*arguments, **keywords)

    method.__doc__ = f"As `numpy.{function.__name__}`."
    return method


class Notation:
    """Its arrays are immutable, so `A += B` gives the name `A` to a new one."""

    __slots__ = ()
    __array_priority__ = 20
    __hash__ = object.__hash__

    @property
    def shape(self) -> tuple[int, ...]:
        raise NotImplementedError

    __add__, __radd__ = _both_ways(np.add)
    __sub__, __rsub__ = _both_ways(np.subtract)
    __mul__, __rmul__ = _both_ways(np.multiply)
    __truediv__, __rtruediv__ = _both_ways(np.divide)
    __floordiv__, __rfloordiv__ = _both_ways(np.floor_divide)
    __mod__, __rmod__ = _both_ways(np.remainder)
    __pow__, __rpow__ = _both_ways(np.power)
    __and__, __rand__ = _both_ways(np.bitwise_and)
    __or__, __ror__ = _both_ways(np.bitwise_or)
    __xor__, __rxor__ = _both_ways(np.bitwise_xor)
    __lshift__, __rlshift__ = _both_ways(np.left_shift)
    __rshift__, __rrshift__ = _both_ways(np.right_shift)
    __lt__, __gt__ = _operator(np.less), _operator(np.greater)
    __le__, __ge__ = _operator(np.less_equal), _operator(np.greater_equal)
    __eq__, __ne__ = _operator(np.equal), _operator(np.not_equal)
    __neg__, __pos__ = _operator(np.negative), _operator(np.positive)
    __abs__, __invert__ = _operator(np.absolute), _operator(np.invert)
    __matmul__, __rmatmul__ = _both_ways(np.matmul)

    sum, prod, mean = _method(np.sum), _method(np.prod), _method(np.mean)
    min, max = _method(np.min), _method(np.max)
    argmin, argmax = _method(np.argmin), _method(np.argmax)
    any, all, dot, clip = _method(np.any), _method(np.all), _method(np.dot), _method(np.clip)
    diagonal, trace, take = _method(np.diagonal), _method(np.trace), _method(np.take)
    ravel, squeeze, swapaxes = _method(np.ravel), _method(np.squeeze), _method(np.swapaxes)
    conj, copy = _operator(np.conjugate), _method(np.copy)
    var, std, nonzero = _method(np.var), _method(np.std), _method(np.nonzero)
    # passloom lacks these, and says so.
    cumsum, cumprod, round = _method(np.cumsum), _method(np.cumprod), _method(np.round)
    argsort, repeat = _method(np.argsort), _method(np.repeat)
    real, imag = property(_method(np.real)), property(_method(np.imag))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def T(self) -> Any:  # noqa: N802
        return operations.function(np.transpose, self)

    @property
    def values(self) -> Any:
        """The stored values, in the order of storage. A dense axis below them is one more axis."""
        return operations.values(self)

    def with_values(self, values: Any) -> Any:
        """The same entries and fill value, with other values in the order of `values`."""
        return operations.with_values(self, values)

    def transpose(self, *axes: Any) -> Any:
        return operations.function(np.transpose, self, _spread(axes) if axes else None)

    def reshape(self, *shape: Any, order: str = "C") -> Any:
        return operations.function(np.reshape, self, _spread(shape), order=order)

    def flatten(self, order: str = "C") -> Any:
        return self.ravel(order).copy()

    def astype(self: Any, dtype: Any, *, casting: str = "unsafe", copy: bool = True) -> Any:
        if not copy and self.dtype == dtype:
            return self
        return operations.astype(self, np.dtype(dtype), casting)

    def __getitem__(self, key: Any) -> Any:
        return operations.index(self, key)

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        operations.refuse("assignment to elements", "the array is immutable, so use np.where")
        raise AssertionError

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        return operations.ufunc(ufunc, method, *inputs, **keywords)

    def __array_function__(self, function: _Method, types: Any, given: Any, keywords: Any) -> Any:
        if not all(issubclass(each, Notation | np.ndarray) for each in types):
            return NotImplemented
        return operations.function(function, *given, **keywords)


def _spread(arguments: tuple[Any, ...]) -> Any:
    """`f(2, 3)` and `f((2, 3))` mean the same."""
    return arguments[0] if len(arguments) == 1 else arguments
