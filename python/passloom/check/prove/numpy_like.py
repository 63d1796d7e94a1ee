"""What an `interpret` method gets in the place of a NumPy array or scalar that holds symbols.

An array of objects would not do: it neither wraps nor rounds, and its maximum loses a NaN.
"""

import functools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from passloom.check.interpreter.arrays import Array, array_of, filled
from passloom.check.interpreter.boundary import as_numpy
from passloom.check.interpreter.code import Op
from passloom.check.interpreter.elementwise import evaluate
from passloom.check.interpreter.live_buffers import LiveBuffer
from passloom.check.interpreter.scalars import FLOATS, Integer, type_of
from passloom.check.interpreter.symbols import Symbol
from passloom.check.interpreter.types import Type
from passloom.check.prove.leave import REGROUPING, allowing
from passloom.check.prove.numbers import SymbolicNumber, converted
from passloom.check.prove.paths import refuse
from passloom.check.prove.ufuncs import MEANINGS
from passloom.check.values import Placed

_MOVES = (np.reshape, np.ravel, np.transpose, np.swapaxes, np.squeeze, np.copy, np.repeat, np.take)
_OTHER_MOVES = (np.broadcast_to, np.flip, np.roll, np.tile, np.expand_dims, np.moveaxis)
_REDUCTIONS = {
    np.sum: np.add,
    np.prod: np.multiply,
    np.max: np.maximum,
    np.min: np.minimum,
    np.all: np.logical_and,
    np.any: np.logical_or,
}
_METHODS: dict[str, Any] = {
    each.__name__: each for each in (*_MOVES, *_REDUCTIONS, np.dot, np.clip)
}


def _stored(number: Any, dtype: np.dtype[Any]) -> Any:
    of = type_of(dtype)
    if dtype.kind == "b":
        return _each(_is_nonzero, dtype, number)
    if dtype.kind in "iu" and isinstance(number, float):
        number = math.trunc(number)
        if not _holds(dtype, number):
            refuse(f"a float that {dtype} cannot hold")
    value = converted(number, of)
    return of.natural(value) if isinstance(of, Integer) else value


def _holds(dtype: np.dtype[Any], number: int) -> bool:
    return np.iinfo(dtype).min <= number <= np.iinfo(dtype).max


def _is_nonzero(_: Op, number: Any) -> int:
    return int(bool(number))


def _choose(_: Op, condition: Any, then: Any, otherwise: Any) -> Any:
    return then if condition else otherwise


def _each(meaning: Callable[..., Any], dtype: np.dtype[Any], *numbers: Any, name: str = "") -> Any:
    return evaluate(meaning, _op(name, dtype), *numbers)


@functools.cache
def _op(name: str, dtype: np.dtype[Any]) -> Op:
    return Op(name, [], [], {}, [], None, {}, type_of(dtype))


def cells_of(given: Any) -> Array:
    """Its numbers, as Python's or as symbols."""
    return _array(given).cells


def _array(given: Any) -> "SymbolicArray":
    given = given[...] if isinstance(given, LiveBuffer) else given
    if isinstance(given, SymbolicArray):
        return given
    if isinstance(given, SymbolicNumber):
        return SymbolicArray(filled((), given), np.dtype(given.__class__))
    array = np.asarray(given)
    numbers = (+each if type(each) is bool else each for each in array.ravel().tolist())
    return SymbolicArray(array_of(array.shape, numbers), array.dtype)


def _is_weak(given: Any) -> bool:
    """Whether it is a Python number, which takes on the dtype of the other operand."""
    return type(given) in (int, float, complex) or isinstance(given, SymbolicNumber)


def _cast(given: Any, dtype: np.dtype[Any]) -> Array:
    if not _is_weak(given):
        return _array(given).astype(dtype).cells
    if dtype.kind in "iu" and not _holds(dtype, given):
        raise OverflowError(f"a Python integer is out of bounds for {dtype}")
    is_real = dtype.kind == "f" and isinstance(given, int)
    return filled((), _stored(FLOATS["f64"].nearest(given) if is_real else given, dtype))


def _common_dtype(*given: Any) -> np.dtype[Any]:
    return np.result_type(*(x.__class__() if _is_weak(x) else _array(x).dtype for x in given))


def _mapped(function: Callable[..., Any], dtype: np.dtype[Any], *cells: Array) -> "SymbolicArray":
    arrays = np.broadcast_arrays(*cells)
    results = map(function, *(each.flat for each in arrays))
    return SymbolicArray(array_of(arrays[0].shape, results), dtype)


class SymbolicArray(Symbol, NDArrayOperatorsMixin):
    """With no dimensions, it is a scalar. An unsigned integer's cell is never negative."""

    start: int | None = None
    """For an argument that overlaps another, as in `Placed`."""

    def __init__(self, cells: Any, dtype: np.dtype[Any]) -> None:
        self.cells: Array = cells if type(cells) is np.ndarray else filled((), cells)
        self.dtype, self.itemsize = dtype, dtype.itemsize
        self.shape, self.ndim, self.size = self.cells.shape, self.cells.ndim, self.cells.size

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return Placed if self.start is not None else np.ndarray if self.ndim else self.dtype.type

    __hash__ = None  # type: ignore[assignment]
    T = property(np.transpose)
    flat = property(lambda self: iter(np.ravel(self)))
    real = property(lambda self: self._part("real"))
    imag = property(lambda self: self._part("imag"))

    def elements(self, of: Type) -> Array:
        return array_of(self.shape, (converted(each, of) for each in self.cells.flat))

    def __getitem__(self, key: Any) -> Any:
        part = SymbolicArray(self.cells[key], self.dtype)
        return part.item() if self.dtype.kind == "O" and not part.ndim else part

    def __setitem__(self, key: Any, given: Any) -> None:
        cells = _cast(given, self.dtype)
        self.cells[key] = cells if cells.ndim else cells[()]

    def __len__(self) -> int:
        return len(self.cells)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __bool__(self) -> bool:
        return bool(self.item())

    def __index__(self) -> int:
        if self.ndim or self.dtype.kind not in "iu":
            refuse("an index that is no integer")
        return operator.index(self.item())

    def __format__(self, specification: str = "") -> str:
        return format(self.cells[()], specification)

    __str__ = __format__

    def item(self) -> Any:
        return self.cells.item()

    def tolist(self) -> Any:
        return self.cells.tolist()

    def setflags(self, *, write: bool) -> None:
        self.cells.setflags(write=write)

    def reshape(self, *shape: Any) -> "SymbolicArray":
        return SymbolicArray(self.cells.reshape(*shape), self.dtype)

    def astype(self, dtype: Any) -> "SymbolicArray":
        if (dtype := np.dtype(dtype)) == self.dtype:
            return SymbolicArray(self.cells.copy(), dtype)
        return _mapped(lambda each: _stored(each, dtype), dtype, self.cells)

    def view(self, dtype: Any) -> "SymbolicArray":
        if (dtype := np.dtype(dtype)).itemsize != self.itemsize or dtype.kind not in "iuf":
            refuse(f"a view of {self.dtype} as {dtype}")
        old, new = type_of(self.dtype), type_of(dtype)
        return _mapped(lambda x: _stored(new.from_bits(old.to_bits(x)), dtype), dtype, self.cells)

    def _part(self, name: str) -> "SymbolicArray":
        dtype = np.zeros((), self.dtype).real.dtype
        return _mapped(lambda each: _stored(getattr(each, name), dtype), dtype, self.cells)

    def __getattr__(self, name: str) -> Any:
        if name in _METHODS:
            return functools.partial(_METHODS[name], self)
        if hasattr(self.__class__, name) and not name.startswith("_"):
            refuse(f"NumPy's `{name}`")
        raise AttributeError(name)

    def _needs_value(self, *_: object, **__: object) -> NoReturn:
        refuse("a function that needs the number itself, such as `math.exp` or `np.float32`")

    __array__ = __float__ = __int__ = __complex__ = _needs_value

    def _in_place(self, result: Any) -> Any:
        """`x += 1` makes a new scalar, but changes an array."""
        if not self.ndim:
            return result
        self[...] = result
        return self

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        (out,) = options.pop("out", [None])
        if method != "__call__" or options or type(out) is np.ndarray:
            refuse(f"this use of NumPy's {ufunc.__name__}")
        if ufunc is np.divmod:
            return np.floor_divide(*inputs), np.remainder(*inputs)
        result = _dot(*inputs) if ufunc is np.matmul else _apply(ufunc, *inputs)
        if isinstance(out, LiveBuffer):
            out[...] = result
        return result if out is None or isinstance(out, LiveBuffer) else out._in_place(result)

    def __array_function__(self, function: Any, _: Any, arguments: Any, options: Any) -> Any:
        first, *rest = arguments
        if function in (np.shape, np.ndim, np.size):
            return function(self.cells, *rest)
        if function in _MOVES + _OTHER_MOVES and first is self:
            return SymbolicArray(function(self.cells, *rest, **options), self.dtype)
        if function in (np.stack, np.concatenate):
            dtype = np.result_type(*(_array(each).dtype for each in first))
            cells = [_array(each).astype(dtype).cells for each in first]
            return SymbolicArray(function(cells, *rest, **options), dtype)
        if function in _REDUCTIONS and options.keys() <= {"axis"} and len(rest) < 2:
            return _reduce(_REDUCTIONS[function], self, *rest, **options)
        if function in _COMPOSED and not options:
            return _COMPOSED[function](*arguments)
        return refuse(f"NumPy's {function.__name__}")


def _apply(ufunc: Any, *inputs: Any) -> SymbolicArray:
    if ufunc is np.power and type(inputs[1]) is int and inputs[1] == 2:
        ufunc, inputs = np.square, inputs[:1]
    given = (each.__class__ if _is_weak(each) else _array(each).dtype for each in inputs)
    *dtypes, result = ufunc.resolve_dtypes((*given, *[None] * ufunc.nout))
    name = ufunc.__name__
    if (meaning := MEANINGS.get(dtypes[0].kind, {}).get(name)) is None:
        refuse(f"NumPy's {name} on {dtypes[0]}")
    compares_integers = result.kind == "b" and all(each.kind in "iu" for each in dtypes)
    cells = map(cells_of, inputs) if compares_integers else map(_cast, inputs, dtypes)
    return _mapped(
        functools.partial(_each, _storing(meaning, result), result, name=name), result, *cells
    )


@functools.cache
def _storing(meaning: Callable[..., Any], dtype: np.dtype[Any]) -> Callable[..., Any]:
    return lambda op, *numbers: _stored(meaning(op, *numbers), dtype)


def _reduce(ufunc: Any, array: Any, axis: int | None = None) -> Any:
    """NumPy promises no order for a sum."""
    dtype = ufunc.reduce(np.zeros(1, array.dtype)).dtype
    terms = np.ravel(array) if axis is None else np.moveaxis(array, axis, 0)
    start = [] if ufunc.identity is None else [np.full(terms.shape[1:], ufunc.identity, dtype)]
    with allowing(REGROUPING if ufunc in (np.add, np.multiply) else frozenset()):
        return functools.reduce(ufunc, [*start, *terms.astype(dtype)])


def _dot(left: Any, right: Any) -> Any:
    left, right = _array(left), _array(right)
    if not {left.ndim, right.ndim} <= {1, 2} or left.shape[-1] != right.shape[0]:
        refuse(f"a product of the shapes {left.shape} and {right.shape}")
    with allowing(REGROUPING):
        products = (left[..., None] if right.ndim == 2 else left) * right
    return _reduce(np.add, products, -right.ndim).astype(products.dtype)


def _where(condition: Any, then: Any, otherwise: Any) -> SymbolicArray:
    dtype = _common_dtype(then, otherwise)
    cells = cells_of(condition), _cast(then, dtype), _cast(otherwise, dtype)
    return _mapped(functools.partial(_each, _choose, dtype), dtype, *cells)


_COMPOSED: dict[Any, Callable[..., Any]] = {
    np.dot: _dot,
    np.where: _where,
    np.clip: lambda value, low, high: np.minimum(np.maximum(value, low), high),
}


@as_numpy.on_symbols
def _as_numpy(of: Type, shape: tuple[int, ...], *elements: Any) -> SymbolicArray:
    numbers = map(of.natural, elements) if isinstance(of, Integer) else elements
    return SymbolicArray(array_of(shape, numbers), of.dtype)
