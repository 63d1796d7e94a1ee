"""The vector dialect, for vectors of a fixed length. `vector.print` is in `printing.py`."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from passloom.check.interpreter.arrays import Array, Point, array_of, filled, is_inside, points
from passloom.check.interpreter.code import Op
from passloom.check.interpreter.dialects import arith
from passloom.check.interpreter.dialects.builtin import poison
from passloom.check.interpreter.dialects.tensor import dense
from passloom.check.interpreter.errors import NotCoveredError
from passloom.check.interpreter.machine import Frame, rule
from passloom.check.interpreter.memory import View
from passloom.check.interpreter.poison import Poison, defined, read_by
from passloom.check.interpreter.reinterpreting import from_bytes, to_bytes
from passloom.check.interpreter.scalars import boolean
from passloom.check.interpreter.types import Vector

# Making and taking apart


@rule("vector.broadcast", takes_poison=True)
def broadcast(frame: Frame, op: Op, source: Any) -> Array:
    shape = op.type.sizes()
    return (
        np.broadcast_to(source, shape) if isinstance(source, np.ndarray) else filled(shape, source)
    )


@rule("vector.from_elements", takes_poison=True)
def from_elements(frame: Frame, op: Op, *elements: Any) -> Array:
    return array_of(op.type.sizes(), elements)


rule("vector.to_elements")(lambda frame, op, vector: list(vector.flat))
rule("vector.step")(lambda frame, op: array_of(op.type.sizes(), range(*op.type.sizes())))
rule("vector.shape_cast")(lambda frame, op, vector: vector.reshape(op.type.sizes()))
rule("vector.transpose")(lambda frame, op, vector: vector.transpose(op.attributes["permutation"]))
rule("vector.deinterleave")(lambda frame, op, vector: [vector[..., 0::2], vector[..., 1::2]])
rule("vector.interleave")(lambda frame, op, *halves: np.stack(halves, -1).reshape(op.type.sizes()))


@rule("vector.bitcast")
def bitcast(frame: Frame, op: Op, vector: Array) -> Any:
    return from_bytes(op.type, to_bytes(op.operands[0].type, [vector]))


@rule("vector.extract")
def extract(frame: Frame, op: Op, vector: Any, *indices: int) -> Any:
    at = tuple(op.mixed("static_position", indices))
    if not is_inside(vector.shape[: len(at)], at):
        return poison(frame, op, "an index outside the vector")
    return vector[*at, ...] if isinstance(op.type, Vector) else vector[at]


@rule("vector.insert", takes_poison=True)
def insert(frame: Frame, op: Op, part: Any, vector: Array, *indices: int) -> Any:
    at, result = tuple(op.mixed("static_position", indices)), defined(vector).copy()
    if not is_inside(vector.shape[: len(at)], at):
        return poison(frame, op, "an index outside the vector")
    result[*at, ...] = part
    return result


@rule("vector.shuffle")
def shuffle(frame: Frame, op: Op, first: Array, second: Array) -> Array:
    """An index of -1 picks the row of poison that is put last."""
    first, second = np.atleast_1d(first, second)
    unused = filled([1, *first.shape[1:]], Poison(op, "a lane that the mask leaves out"))
    shuffled: Array = np.concatenate([first, second, unused])[op.attributes["mask"]]
    return shuffled


@rule("vector.extract_strided_slice")
def extract_strided_slice(frame: Frame, op: Op, vector: Array) -> Array:
    return vector[_box(op.attributes["offsets"], op.attributes["sizes"])]


@rule("vector.insert_strided_slice")
def insert_strided_slice(frame: Frame, op: Op, part: Array, vector: Array) -> Array:
    result, sizes = vector.copy(), [1] * (vector.ndim - part.ndim) + list(part.shape)
    result[_box(op.attributes["offsets"], sizes)] = part
    return result


def _box(offsets: Sequence[int], sizes: Sequence[int]) -> tuple[slice, ...]:
    return tuple(slice(start, start + size) for start, size in zip(offsets, sizes, strict=True))


@rule("vector.create_mask", "vector.constant_mask")
def create_mask(frame: Frame, op: Op, *bounds: int) -> Array:
    shape, bounds = op.type.sizes(), op.attributes.get("mask_dim_sizes", bounds)
    return array_of(shape, (boolean(is_inside(bounds, lane or [0])) for lane in points(shape)))


# Arithmetic


@rule("vector.fma")
def fma(frame: Frame, op: Op, *vectors: Array) -> Array:
    lanes = zip(*(each.flat for each in vectors), strict=True)
    element = op.type.element
    return array_of(
        op.type.sizes(), (arith.apply("math.fma", op, element, *each) for each in lanes)
    )


@rule("vector.reduction", takes_poison=True)
def reduction(frame: Frame, op: Op, vector: Array, *initial: Any) -> Any:
    combine = functools.partial(arith.combine, str(op.keyword("kind")), op, op.type)
    return functools.reduce(combine, [*initial, *defined(vector).flat])


# Memory


def _lanes(op: Op, view: View, start: Sequence[int], shape: Point) -> Iterator[Point]:
    """Where the lanes of a vector lie, which spans the last dimensions of a memref."""
    if isinstance(
        next(each.type for each in op.operands if hasattr(each.type, "layout")).element, Vector
    ):
        raise NotCoveredError("there are no vector accesses to a memref of vectors")
    padding = (0,) * (len(view.shape) - len(shape))
    return (tuple(map(sum, zip(start, padding + lane, strict=False))) for lane in points(shape))


@rule("vector.load")
def load(frame: Frame, op: Op, view: View, *start: int) -> Array:
    shape = op.type.sizes()
    return array_of(shape, [read_by(op, view[at]) for at in _lanes(op, view, start, shape)])


@rule("vector.store")
def store(frame: Frame, op: Op, vector: Array, view: View, *start: int) -> None:
    for at, element in zip(_lanes(op, view, start, vector.shape), vector.flat, strict=True):
        view[at] = element


@rule("vector.maskedload")
def maskedload(frame: Frame, op: Op, view: View, *operands: Any) -> Array:
    *start, mask, others = operands
    return _masked_read(op, view, _lanes(op, view, start, mask.shape), mask, others)


@rule("vector.maskedstore")
def maskedstore(frame: Frame, op: Op, view: View, *operands: Any) -> None:
    *start, mask, vector = operands
    _masked_write(view, _lanes(op, view, start, mask.shape), mask, vector)


@rule("vector.gather")
def gather(frame: Frame, op: Op, source: Any, *operands: Any) -> Array:
    *start, offsets, mask, others = operands
    return _masked_read(op, _as_view(frame, source), _scattered(start, offsets), mask, others)


@rule("vector.scatter")
def scatter(frame: Frame, op: Op, target: Any, *operands: Any) -> Array | None:
    (*start, offsets, mask, vector), view = operands, _as_view(frame, target)
    _masked_write(view, _scattered(start, offsets), mask, vector)
    return view.read() if op.results else None


def _scattered(start: Sequence[int], offsets: Array) -> Iterator[tuple[Any, ...]]:
    *outer, last = start
    return ((*outer, each if type(each) is Poison else last + each) for each in offsets.flat)


def _masked_read(op: Op, view: View, places: Iterator[Point], mask: Array, others: Array) -> Array:
    lanes = zip(places, mask.flat, others.flat, strict=True)
    return array_of(mask.shape, [read_by(op, view[at]) if on else other for at, on, other in lanes])


def _masked_write(view: View, places: Iterator[Point], mask: Array, vector: Array) -> None:
    for at, is_on, element in zip(places, mask.flat, vector.flat, strict=True):
        if is_on:
            view[at] = element


def _as_view(frame: Frame, shaped: Any) -> View:
    return shaped if isinstance(shaped, View) else View.holding(dense(frame, shaped), "tensor")


@rule("vector.transfer_read", takes_poison=True)
def transfer_read(frame: Frame, op: Op, *operands: Any) -> Array:
    (source,), start, (padding,), mask = op.segments(operands)
    view, shape = _as_view(frame, source), op.type.sizes()
    places = _transferred(op, view, start, shape, mask)
    return array_of(shape, [padding if at is None else read_by(op, view[at]) for at in places])


@rule("vector.transfer_write")
def transfer_write(frame: Frame, op: Op, *operands: Any) -> Array | None:
    (vector,), (target,), start, mask = op.segments(operands)
    view = _as_view(frame, target)
    for at, element in zip(
        _transferred(op, view, start, vector.shape, mask), vector.flat, strict=True
    ):
        if at is not None:
            view[at] = element
    return view.read() if op.results else None


def _transferred(
    op: Op, view: View, start: Sequence[int], shape: Point, mask: list[Array]
) -> Iterator[Point | None]:
    """Where each lane lies; None if it is masked off, or past an end that the op allows for."""
    dimensions, in_bounds = op.attributes["permutation_map"].plain, op.attributes["in_bounds"]
    walked = sorted((each, n) for n, each in enumerate(dimensions) if each is not None)
    for lane in points(shape):
        at = list(map(defined, start))
        for dimension, n in walked:
            at[dimension] += lane[n]
        is_past = any(at[each] >= view.shape[each] for each, n in walked if not in_bounds[n])
        is_off = any(not each[tuple(lane[n] for _, n in walked) or 0] for each in mask)
        yield None if is_past or is_off else tuple(at)
