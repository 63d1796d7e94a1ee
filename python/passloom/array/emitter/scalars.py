"""NumPy's numbers as MLIR's scalars, whose integers have no sign."""

from collections.abc import Callable
from typing import Any

import numpy as np
from mlir import ir

from passloom.storage.arrays import DType
from passloom_plugin.core.building import Value, constant, emit, integer, is_nonzero

_FLOATS: dict[int, Callable[[], ir.Type]] = {
    2: ir.F16Type.get,
    4: ir.F32Type.get,
    8: ir.F64Type.get,
}


def scalar_type(dtype: DType) -> ir.Type:
    if dtype.kind == "c":
        return ir.ComplexType.get(scalar_type(real_dtype(dtype)))
    if dtype.kind == "f":
        return _FLOATS[dtype.itemsize]()
    return integer(1 if dtype.kind == "b" else 8 * dtype.itemsize)


def number(value: Any, dtype: DType) -> Value:
    exact, of = np.asarray(value, dtype), scalar_type(dtype)
    if isinstance(of, ir.ComplexType):
        both = [ir.FloatAttr.get(of.element_type, float(n)) for n in (exact.real, exact.imag)]
        return emit("complex.constant", to=of, value=ir.ArrayAttr.get(both))
    return constant(of, (exact.view(f"i{dtype.itemsize}") if dtype.kind == "u" else exact).item())


def cast(value: Value, source: DType, target: DType) -> Value:
    """As `astype`."""
    to = scalar_type(target)
    if target.kind == "b" and source != target:
        return is_nonzero(value)
    if value.type == to:
        return value
    if source.kind == "c" and target.kind == "c":
        both = (cast(part, real_dtype(source), real_dtype(target)) for part in parts(value))
        return emit("complex.create", *both, to=to)
    if source.kind == "c":
        return cast(parts(value)[0], real_dtype(source), target)
    if target.kind == "c":
        real = cast(value, source, real_dtype(target))
        return emit("complex.create", real, constant(real.type, 0), to=to)
    if source.kind == "f" and target.kind != "f":
        return cast(_truncated(value, target), np.dtype(np.int64), target)
    if source.kind == "f":
        name = "arith.extf" if source.itemsize < target.itemsize else "arith.truncf"
    elif target.kind == "f":
        name = "arith.sitofp" if source.kind == "i" else "arith.uitofp"
    elif source.itemsize > target.itemsize:
        name = "arith.trunci"
    else:
        name = "arith.extsi" if source.kind == "i" else "arith.extui"
    return emit(name, value, to=to)


def _truncated(value: Value, target: DType) -> Value:
    """A float that no integer holds would be poison, so it counts as zero."""
    is_unsigned, of = target == np.uint64, value.type
    magnitude = emit("math.absf", value)
    less = ir.IntegerAttr.get(integer(64), 4)
    fits = emit("arith.cmpf", magnitude, constant(of, 2.0 ** (63 + is_unsigned)), predicate=less)
    safe = emit("arith.select", fits, value, constant(of, 0))
    return emit("arith.fptoui" if is_unsigned else "arith.fptosi", safe, to=integer(64))


def parts(value: Value) -> list[Value]:
    """The real part, and then any imaginary one."""
    if not isinstance(value.type, ir.ComplexType):
        return [value]
    of = value.type.element_type
    return [emit(name, value, to=of) for name in ("complex.re", "complex.im")]


def real_dtype(dtype: DType) -> DType:
    """That of the parts of a float or a complex number."""
    return np.finfo(dtype).dtype
