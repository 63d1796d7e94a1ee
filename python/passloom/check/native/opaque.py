"""Sparse tensors as objects of upstream's runtime library, which `--sparsifier` uses by default.

The numbers here are those of `mlir/Dialect/SparseTensor/IR/Enums.h`.
"""

import ctypes
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from passloom.check.interpreter.storage import VALUES, StoredField, axes_of, sharers
from passloom.check.native.memory import FencedBuffer, read_memref
from passloom.check.native.sparse import SparseType
from passloom.check.values import Value
from passloom.pipeline.toolchain import runner_libraries
from passloom.storage.arrays import Array
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.formats.encoding import Axis, Level

_INDEX_WIDTHS = (0, 64, 32, 16, 8)
_ELEMENTS = {
    "float64": (1, "F64"),
    "float32": (2, "F32"),
    "float16": (3, "F16"),
    "int64": (5, "I64"),
    "int32": (6, "I32"),
    "int16": (7, "I16"),
    "int8": (8, "I8"),
    "complex128": (9, "C64"),
    "complex64": (10, "C32"),
}
_MAKE_EMPTY = 0


def new_tensor(of: SparseType, value: Value) -> int:
    storage, encoding, axes = of.store(value), of.encoding, axes_of(of.encoding)
    code, suffix = _element(of)
    tables = (
        storage.shape,
        storage.sizes,
        list(map(_level_type, encoding.levels)),
        list(map(_level_expression, axes)),
        [_dimension_expression(axes, dimension) for dimension in range(len(storage.shape))],
    )
    widths = map(_INDEX_WIDTHS.index, (encoding.position_width, encoding.coordinate_width))
    described = (np.array(each, np.int64) for each in tables)
    tensor = _call("_mlir_ciface_newSparseTensor", *described, *widths, code, _MAKE_EMPTY, 0)
    for coordinates, leaf in storage.descendants(range(len(axes))):
        for cell in storage.values_at(leaf):
            number = of.numbers(np.array(cell, object), VALUES)
            _call(f"_mlir_ciface_lexInsert{suffix}", tensor, np.array(coordinates), number)
    _call("endLexInsert", tensor)
    return tensor


def read_tensor(of: SparseType, tensor: int) -> Value:
    encoding = of.encoding

    def read(function: str, field: StoredField, *level: int) -> Array:
        descriptor = (ctypes.c_int64 * 5)()
        _call(f"_mlir_ciface_sparse{function}", ctypes.addressof(descriptor), tensor, *level)
        return read_memref(descriptor[:], of.dtype_of(field), 1)

    def buffer(field: StoredField) -> Array:
        if field.level is None:
            return read(f"Values{_element(of)[1]}", field)
        if field.kind == "positions":
            return read(f"Positions{encoding.position_width}", field, field.level)
        name = f"Coordinates{encoding.coordinate_width}"
        return np.stack([read(name, field, n) for n in sharers(encoding, field.level)], 1).ravel()

    sizes = [_call("sparseLvlSize", tensor, level) for level in range(len(encoding.levels))]
    return of.load(sizes, list(map(buffer, of.fields)))


def _element(of: SparseType) -> tuple[int, str]:
    if of.dtype.name not in _ELEMENTS:
        raise PassloomError(f"upstream's runtime library has no sparse tensors of {of.dtype}")
    return _ELEMENTS[of.dtype.name]


def _level_type(level: Level) -> int:
    properties = (not level.unique) | (not level.ordered) << 1 | level.soa << 2
    block = level.axis.block if level.axis and level.stored_per_block else 0
    return level.format.bits | properties | level.stored_per_block << 32 | block << 40


def _level_expression(axis: Axis) -> int:
    if axis == Axis(axis.dimension):
        return axis.dimension
    return (2 if axis.within_block else 1) << 60 | axis.block << 20 | axis.dimension


def _dimension_expression(axes: Sequence[Axis], dimension: int) -> int:
    levels = {axis.within_block: n for n, axis in enumerate(axes) if axis.dimension == dimension}
    if len(levels) == 1:
        return levels[False]
    return 3 << 60 | levels[True] << 40 | axes[levels[True]].block << 20 | levels[False]


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(str(runner_libraries()[0]))


def _call(name: str, *arguments: int | Array) -> int:
    """An array is passed as a pointer to its descriptor."""
    passed: list[Any] = []
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            words = FencedBuffer(argument, 0).descriptor()
            passed.append((ctypes.c_int64 * len(words))(*words))
        else:
            passed.append(ctypes.c_int64(argument))
    function = getattr(_library(), name)
    function.restype = ctypes.c_int64
    return int(function(*passed))
