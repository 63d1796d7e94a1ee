"""NumPy's arithmetic on MLIR's scalars, whose integers have no sign."""

import functools
from collections.abc import Callable

import numpy as np
from mlir import ir

from passloom.storage.arrays import DType
from passloom_plugin.core.building import Value, constant, emit, integer

_FLOATS: dict[int, Callable[[], ir.Type]] = {
    2: ir.F16Type.get,
    4: ir.F32Type.get,
    8: ir.F64Type.get,
}
_ADD = {"b": "arith.ori", "f": "arith.addf", "c": "complex.add"}
_MULTIPLY = {"b": "arith.andi", "f": "arith.mulf", "c": "complex.mul"}


def scalar_type(dtype: DType) -> ir.Type:
    if dtype.kind == "c":
        return ir.ComplexType.get(scalar_type(real_dtype(dtype)))
    if dtype.kind == "f":
        return _FLOATS[dtype.itemsize]()
    return integer(1 if dtype.kind == "b" else 8 * dtype.itemsize)


def add(left: Value, right: Value, dtype: DType) -> Value:
    return emit(_ADD.get(dtype.kind, "arith.addi"), left, right)


def multiply(left: Value, right: Value, dtype: DType) -> Value:
    return emit(_MULTIPLY.get(dtype.kind, "arith.muli"), left, right)


def cast(value: Value, source: DType, target: DType) -> Value:
    """Any cast that NumPy's promotion makes, or one between floats."""
    to = scalar_type(target)
    if source == target:
        return value
    if source.kind == "c":
        widened = (cast(part, real_dtype(source), real_dtype(target)) for part in parts(value))
        return emit("complex.create", *widened, to=to)
    if target.kind == "c":
        real = cast(value, source, real_dtype(target))
        return emit("complex.create", real, constant(real.type, 0), to=to)
    if source.kind == "f":
        name = "arith.extf" if source.itemsize < target.itemsize else "arith.truncf"
    elif target.kind == "f":
        name = "arith.sitofp" if source.kind == "i" else "arith.uitofp"
    else:
        name = "arith.extsi" if source.kind == "i" else "arith.extui"
    return emit(name, value, to=to)


def parts(number: Value) -> list[Value]:
    """The real part, and then any imaginary one."""
    if not isinstance(number.type, ir.ComplexType):
        return [number]
    of = number.type.element_type
    return [emit(name, number, to=of) for name in ("complex.re", "complex.im")]


def is_finite(number: Value) -> Value:
    tests = (emit("math.isfinite", part) for part in parts(number))
    return functools.reduce(functools.partial(emit, "arith.andi"), tests)


def real_dtype(dtype: DType) -> DType:
    """That of the parts of a float or a complex number."""
    return np.finfo(dtype).dtype
