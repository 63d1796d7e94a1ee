"""Hypothesis strategies for sparse encodings, tensor types, and the tensors that fit them."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from mlir import ir

from passloom.check.inputs.patterns import fitted
from passloom.check.values import SparseValue, Value
from passloom.compiler.entry import data_type
from passloom.pipeline.contexts import new_context
from passloom.pipeline.parsing import MLIRError
from passloom.runtime.signature import DataType
from passloom_plugin.core.errors import PassloomError
from passloom_plugin.formats.encoding import Axis, Encoding, Level
from passloom_plugin.formats.levels import COMPRESSED, DENSE, LOOSE_COMPRESSED, SINGLETON
from passloom_plugin.formats.types import sparse_type

try:
    from hypothesis import strategies as st
    from hypothesis.extra.numpy import arrays
except ModuleNotFoundError as error:
    raise ImportError("the strategies need `pip install 'passloom[testing]'`") from error

__all__ = ["encodings", "tensor_types", "tensors"]

_WIDTHS = st.sampled_from([0, 64, 32, 16, 8])
_FORMATS = (COMPRESSED, DENSE, LOOSE_COMPRESSED)

_context = functools.cache(new_context)


@st.composite
def encodings(draw: st.DrawFn, rank: int = 2, *, blocks: bool = True, ordered: bool = True) -> str:
    """The text of a `#sparse_tensor.encoding`, for tensors of this rank.

    The levels are dense, compressed, loose or COO, in any order of the dimensions and with any
    index widths. With `blocks`, some dimensions are cut into blocks of 2. Unless `ordered`, the
    last level may be `nonordered`.
    """
    if rank < 1:
        raise PassloomError(f"a sparse tensor has a rank of 1 or more, not {rank}")
    order = draw(st.permutations(range(rank)))
    cut = draw(st.sets(st.sampled_from(order), min_size=1)) if blocks and _rarely(draw) else set()
    axes = [Axis(dimension, 2 if dimension in cut else 1) for dimension in order]
    levels = [Level(draw(st.sampled_from(_FORMATS)), axis) for axis in axes]
    levels += [Level(DENSE, Axis(each, 2, True)) for each in order if each in cut]
    if rank > 1 and not cut and _rarely(draw):
        head, soa = draw(st.integers(0, rank - 2)), draw(st.booleans())
        levels[head:] = [
            Level(COMPRESSED, axes[head], unique=False),
            *(Level(SINGLETON, a, unique=a == axes[-1], soa=soa) for a in axes[head + 1 :]),
        ]
    if not ordered and not levels[-1].is_full and draw(st.booleans()):
        levels[-1] = replace(levels[-1], ordered=False)
    encoding = Encoding(tuple(levels), draw(_WIDTHS), draw(_WIDTHS))
    with _context(), ir.Location.unknown():
        return str(
            ir.RankedTensorType(sparse_type([2] * rank, ir.F64Type.get(), encoding)).encoding
        )


def _rarely(draw: st.DrawFn) -> bool:
    return draw(st.integers(0, 2)) == 2


@st.composite
def tensor_types(
    draw: st.DrawFn,
    rank: int = 2,
    element: str | st.SearchStrategy[str] = "f64",
    encoding: str | st.SearchStrategy[str] | None = None,
    *,
    max_side: int = 6,
) -> str:
    """The text of a sparse tensor type, with static and dynamic sizes.

    By default its encoding is any of `encodings(rank)`.
    """
    element = element if isinstance(element, str) else draw(element)
    if not isinstance(encoding, str):
        encoding = draw(encodings(rank) if encoding is None else encoding)
    declared = _declared(f"tensor<{'?x' * rank}{element}, {encoding}>")
    sides = [draw(st.none() | side) for side in _sides(declared, max_side)]
    shape = "".join(f"{side or '?'}x" for side in sides)
    return f"tensor<{shape}{element}, {encoding}>"


@st.composite
def tensors(
    draw: st.DrawFn,
    of: str,
    *,
    shape: Sequence[int | None] | None = None,
    elements: st.SearchStrategy[Any] | None = None,
    max_side: int = 6,
) -> Value:
    """An argument for the tensor or memref type `of`: an ndarray, or a `SparseValue`.

    `shape` fixes dynamic sizes, so that several tensors can agree. By default the `elements` are
    small whole numbers, whose sums are exact in any order. A sparse tensor may store zeros.
    """
    declared = _declared(of)
    if shape is not None and len(shape) != len(declared.shape or ()):
        raise PassloomError(f"expected {declared}, got shape {tuple(shape)}")
    sides = _sides(declared, max_side)
    wanted = zip(shape or [None] * len(sides), sides, strict=True)
    sizes = tuple(draw(side) if size is None else size for size, side in wanted)
    declared.check_shape(sizes)
    if elements is None:
        is_signed = declared.dtype.kind not in "bu"
        elements = st.integers(-9 * is_signed, 9).map(declared.dtype.type)
    if declared.encoding is None:
        return draw(arrays(declared.dtype, sizes, elements=elements))
    declared.encoding.check_blocks(sizes)
    places = st.tuples(*(st.integers(0, size - 1) for size in sizes))
    count = draw(st.integers(0, min(math.prod(sizes), 2 * sum(sizes), 64)))
    chosen = list(dict.fromkeys(draw(places) for _ in range(count)))
    at = fitted(np.array(chosen, np.int64).reshape(-1, len(sizes)), sizes, declared.encoding)
    return SparseValue(sizes, at, np.array([draw(elements) for _ in at], declared.dtype))


def _sides(declared: DataType, most: int) -> list[st.SearchStrategy[int]]:
    levels = declared.encoding.levels if declared.encoding else ()
    blocks = {level.axis.dimension: level.axis.block for level in levels if level.axis}
    return [
        st.sampled_from(range(block := blocks.get(dimension, 1), max(most, block) + 1, block))
        if size is None
        else st.just(size)
        for dimension, size in enumerate(declared.shape or ())
    ]


@functools.lru_cache(maxsize=256)
def _declared(text: str) -> DataType:
    try:
        with _context(), ir.Location.unknown():
            declared = data_type(ir.Type.parse(text), "the tensor")
    except MLIRError as error:
        raise PassloomError(f"cannot parse the type '{text}': {error}") from None
    if declared.shape is None:
        raise PassloomError(f"'{text}' is no tensor or memref type")
    return declared
