"""Turns the values of `passloom.check.values` into those that rules work on, and back."""

import functools
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from passloom.check.interpreter.arrays import Array, array_of, filled, points
from passloom.check.interpreter.errors import NotCoveredError
from passloom.check.interpreter.machine import RunState
from passloom.check.interpreter.memory import laid_out
from passloom.check.interpreter.packing import pack
from passloom.check.interpreter.poison import Poison
from passloom.check.interpreter.scalars import Complex, Float, Integer
from passloom.check.interpreter.symbols import Primitive, Symbol
from passloom.check.interpreter.types import (
    MemRef,
    Shaped,
    TensorType,
    Type,
    Vector,
    element_of,
    is_sparse,
)
from passloom.check.values import PackedValue, SparseValue, Value
from passloom_plugin.core.errors import PassloomError

as_numpy = Primitive(lambda *_: None)
"""Takes a type, a shape and the elements. If any is a symbol, it gives what acts as their array."""


def take_in(machine: RunState, of: Type, value: Any) -> Any:
    _require_numbers(of)
    if not isinstance(of, Shaped):
        if np.ndim(value) or isinstance(value, SparseValue):
            raise PassloomError(f"expected one {of}")
        return elements_of(of, value).item()
    if isinstance(of, TensorType) and of.encoding:
        sparse = value if isinstance(value, SparseValue) else SparseValue.from_dense(value)
        _require_shape(of, sparse.shape)
        at = (tuple(point) for point in sparse.coordinates.tolist())
        entries = list(zip(at, elements_of(of.element, sparse.values), strict=True))
        tensor = pack(machine, of, tuple(map(int, sparse.shape)), entries)
        if isinstance(sparse, PackedValue):
            tensor.packed = functools.cache(functools.partial(_packed, of.element, sparse))
        return tensor
    array = elements_of(of.element, value.toarray() if isinstance(value, SparseValue) else value)
    _require_shape(of, array.shape)
    if not isinstance(of, MemRef):
        return array
    view = laid_out(of, array.shape, None, "argument")
    view.write(array)
    return view


def give_out(of: Type, value: Any, what: str) -> Value:
    """`what` names the value, should it turn out to be undefined."""
    _require_numbers(of)
    if type(value) is Poison:
        value.report(f"{what} is")
    if not isinstance(of, Shaped):
        scalar: np.generic = _numbers(of, filled([1], value), what)[0]
        return scalar
    if is_sparse(of):
        entries = value.entries()
        coordinates = np.array([point for point, _ in entries], np.int64)
        values = _numbers(of.element, array_of([-1], (each for _, each in entries)), what)
        return SparseValue(value.shape, coordinates.reshape(-1, len(value.shape)), values)
    return _numbers(of.element, value.read() if isinstance(of, MemRef) else value, what)


def _packed(element: Type, sparse: PackedValue) -> list[Array]:
    *indices, values = sparse.buffers()
    fields = (elements_of(Integer(8 * each.itemsize), each) for each in indices)
    return [*fields, elements_of(element, values)]


def _require_numbers(of: Type) -> None:
    number = element_of(element_of(of))
    if not isinstance(number, Integer | Float | Complex):
        raise NotCoveredError(f"{number.spelling} cannot be an argument or a result")


def _require_shape(of: Shaped, shape: tuple[int, ...]) -> None:
    if not of.admits(shape):
        raise PassloomError(f"expected the shape {of.spelled_shape}, got {shape}")


def _is_exact(of: Float, dtype: np.dtype[Any]) -> bool:
    """Whether to go by the bits, as NumPy's conversions to and from a double change a NaN."""
    return of.name in ("f16", "f32") and dtype == of.dtype


def elements_of(element: Type, data: Any) -> Array:
    array: Any = data if isinstance(data, Symbol) else np.asarray(data)
    if isinstance(element, Vector):
        lanes = element.sizes()
        shape = array.shape[: array.ndim - len(lanes)]
        _require_shape(element, array.shape[len(shape) :])
        return array_of(shape, (elements_of(element.element, array[at]) for at in points(shape)))
    if isinstance(data, Symbol):
        return cast(Array, data.elements(element))
    kinds, convert = {Integer: ("biuO", int), Float: ("biuf", float)}.get(
        type(element), ("biufc", complex)
    )
    if array.size and array.dtype.kind not in kinds:
        raise PassloomError(f"expected {element}, got {array.dtype}")
    if isinstance(element, Float) and _is_exact(element, array.dtype):
        bits = array.ravel().view(f"u{array.itemsize}").tolist()
        return array_of(array.shape, map(element.from_bits, bits))
    numbers = list(map(convert, array.ravel().tolist()))
    if isinstance(element, Integer):
        for number in numbers:
            if not element.lowest <= number <= element.mask:
                raise PassloomError(f"{number} does not fit {element}")
    return array_of(array.shape, map(element.fit, numbers))


def _numbers(element: Type, array: Array, what: str) -> NDArray[Any]:
    elements = list(array.flat)
    if Poison in map(type, elements):
        next(each for each in elements if type(each) is Poison).report(f"{what} holds")
    if isinstance(element, Vector):
        lanes = (lane for each in elements for lane in each.flat)
        return _numbers(element.element, array_of(array.shape + element.sizes(), lanes), what)
    if (symbolic := as_numpy(element, array.shape, *elements)) is not None:
        return cast(NDArray[Any], symbolic)
    if isinstance(element, Float) and _is_exact(element, element.dtype):
        bits = np.array(list(map(element.to_bits, elements)), f"u{element.width // 8}")
        return bits.view(element.dtype).reshape(array.shape)
    numbers = list(map(element.natural, elements)) if isinstance(element, Integer) else elements
    return np.array(numbers, element.dtype).reshape(array.shape)
