"""The tensor dialect. The ops that take sparse tensors too say so."""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from passloom.check.interpreter.arrays import (
    Array,
    array_of,
    filled,
    inside,
    is_inside,
    kept_dimensions,
    points,
    require_same_shape,
    size_of,
    window,
)
from passloom.check.interpreter.code import Name, Op
from passloom.check.interpreter.errors import UndefinedBehaviourError
from passloom.check.interpreter.literals import Literal
from passloom.check.interpreter.machine import Frame, rule
from passloom.check.interpreter.packing import from_dense, pack
from passloom.check.interpreter.poison import Poison, defined, read_by
from passloom.check.interpreter.storage import Entry, SliceOrigin, StoredTensor, axes_of
from passloom.check.interpreter.types import TensorType, is_sparse
from passloom_plugin.formats.encoding import Axis, Encoding, Level
from passloom_plugin.formats.levels import COMPRESSED

AnyTensor = Array | StoredTensor


def dense(frame: Frame, tensor: AnyTensor) -> Array:
    frame.machine.spend_on(defined(tensor).shape)
    return tensor.to_dense() if isinstance(tensor, StoredTensor) else tensor


def _result(frame: Frame, op: Op, array: Array) -> AnyTensor:
    op.type.require(array.shape)
    return from_dense(frame.machine, op.type, array) if is_sparse(op.type) else array


def _stored(frame: Frame, op: Op, shape: Sequence[int], entries: list[Entry]) -> StoredTensor:
    op.type.require(shape)
    return pack(frame.machine, op.type, shape, entries)


def listed_entries(name: Name) -> list[Entry] | None:
    """Those of a `sparse<...>` constant, which count as stored even if they are zero."""
    if isinstance(name.constant, Literal) and name.constant.kind == "sparse":
        return sorted(
            name.constant.entries(len(name.type.shape), name.type.element),
            key=lambda entry: entry[0],
        )
    return None


def kept_entries(name: Name, tensor: AnyTensor) -> list[Entry]:
    """Those that a conversion keeps: all that are stored, or those elements that are not zero."""
    if isinstance(tensor, StoredTensor):
        return list(tensor.by_point().items())
    elements = zip(points(tensor.shape), tensor.flat, strict=True)
    return listed_entries(name) or [each for each in elements if defined(each[1]) != 0]


def _shape(frame: Frame, op: Op, sizes: Sequence[int]) -> tuple[int, ...]:
    shape: tuple[int, ...] = op.type.sizes(sizes)
    frame.machine.spend_on(shape)
    return shape


def blank(frame: Frame, op: Op, of: TensorType, shape: Sequence[int]) -> AnyTensor:
    """A sparse one has no entries."""
    if is_sparse(of):
        return pack(frame.machine, of, shape, [])
    frame.machine.spend_on(shape)
    return filled(shape, Poison.uninitialised(op))


@rule("tensor.empty")
def empty(frame: Frame, op: Op, *sizes: int) -> AnyTensor:
    return blank(frame, op, op.type, op.type.sizes(sizes))


@rule("tensor.splat", takes_poison=True)
def splat(frame: Frame, op: Op, element: Any, *sizes: int) -> AnyTensor:
    return _result(frame, op, filled(_shape(frame, op, sizes), element))


@rule("tensor.from_elements", takes_poison=True)
def from_elements(frame: Frame, op: Op, *elements: Any) -> AnyTensor:
    return _result(frame, op, array_of(op.type.sizes(), elements))


@rule("tensor.generate")
def generate(frame: Frame, op: Op, *sizes: int) -> AnyTensor:
    shape = _shape(frame, op, sizes)
    elements = [frame.run(op.regions[0], *point)[0] for point in points(shape)]
    return _result(frame, op, array_of(shape, elements))


@rule("tensor.dim", "memref.dim")
def dim(frame: Frame, op: Op, shaped: Any, dimension: int) -> int:
    return size_of(shaped.shape, dimension)


@rule("tensor.rank", "memref.rank")
def rank(frame: Frame, op: Op, shaped: Any) -> int:
    return len(shaped.shape)


@rule("tensor.cast")
def cast(frame: Frame, op: Op, tensor: AnyTensor) -> AnyTensor:
    op.type.require(tensor.shape)
    if op.type.encoding == op.operands[0].type.encoding:
        return tensor
    if not is_sparse(op.type):
        return dense(frame, tensor)
    entries = kept_entries(op.operands[0], tensor)
    result = pack(frame.machine, _storable(op.type), tensor.shape, entries)
    source, rank = (
        tensor if isinstance(tensor, StoredTensor) else replace(result),
        len(result.shape),
    )
    result.origin = source.origin or SliceOrigin(source, [0] * rank, [1] * rank)
    return result


@rule("tensor.bitcast")
def bitcast(frame: Frame, op: Op, tensor: AnyTensor) -> AnyTensor:
    source, target = op.operands[0].type.element, op.type.element
    elements = (
        each if type(each) is Poison else target.from_bits(source.to_bits(each))
        for each in dense(frame, tensor).flat
    )
    return _result(frame, op, array_of(tensor.shape, elements))


@rule("tensor.extract")
def extract(frame: Frame, op: Op, tensor: AnyTensor, *indices: int) -> Any:
    """An entry that a sparse tensor lacks is zero."""
    point = inside(tensor.shape, indices)
    if isinstance(tensor, StoredTensor):
        entries = tensor.by_point()
        frame.machine.spend(len(entries))
        return entries.get(point, op.type.zero)
    return read_by(op, tensor[point])


@rule("tensor.insert", takes_poison=True)
def insert(frame: Frame, op: Op, element: Any, tensor: AnyTensor, *indices: int) -> AnyTensor:
    """A sparse tensor holds the entry back until `sparse_tensor.load`."""
    point = inside(defined(tensor).shape, indices)
    if isinstance(tensor, StoredTensor):
        return dataclasses.replace(tensor, inserted=(*tensor.inserted, (point, element)))
    result = dense(frame, tensor).copy()
    result[point] = element
    return result


def slice_of(op: Op, operands: Sequence[int]) -> list[list[int]]:
    """The offsets, sizes and strides of an op whose last operands are the dynamic ones."""
    given = iter(operands)
    return [op.mixed(f"static_{name}", given) for name in ("offsets", "sizes", "strides")]


def _taken(shape: Sequence[int], offsets_sizes_strides: list[list[int]]) -> Any:
    return np.ix_(*(np.array(each, int) for each in window(shape, *offsets_sizes_strides))) or ...


@rule("tensor.extract_slice")
def extract_slice(frame: Frame, op: Op, tensor: AnyTensor, *operands: int) -> AnyTensor:
    where = slice_of(op, operands)
    kept = kept_dimensions(op.attributes["static_sizes"], op.type.shape)
    shape = [where[1][dimension] for dimension in kept]
    if isinstance(tensor, StoredTensor) and is_sparse(op.type):
        taken = window(tensor.shape, *where)
        entries = [
            (tuple(place[dimension] for dimension in kept), value)
            for point, value in tensor.by_point().items()
            for place in itertools.product(*map(_places, taken, point))
        ]
        op.type.require(shape)
        part = pack(frame.machine, _storable(op.type), shape, entries)
        part.origin = SliceOrigin(tensor, *([where[n][at] for at in kept] for n in (0, 2)))
        return part
    frame.machine.spend_on(where[1])
    source = dense(frame, tensor) if isinstance(tensor, StoredTensor) else tensor
    return _result(frame, op, source[_taken(tensor.shape, where)].reshape(shape))


def _storable(of: TensorType) -> TensorType:
    """`canonicalize` gives a part the format of the whole, whose blocks need not divide it."""
    assert of.encoding is not None and of.shape is not None
    if not any((of.shape[axis.dimension] or 0) % axis.block for axis in axes_of(of.encoding)):
        return of
    levels = (Level(COMPRESSED, Axis(dimension)) for dimension in range(len(of.shape)))
    return replace(of, encoding=Encoding(tuple(levels)))


def _places(taken: Sequence[int], index: int) -> list[int]:
    if isinstance(taken, range):
        return [taken.index(index)] if index in taken else []
    return [place for place, each in enumerate(taken) if each == index]


@rule("tensor.insert_slice")
def insert_slice(
    frame: Frame, op: Op, part: AnyTensor, tensor: AnyTensor, *operands: int
) -> AnyTensor:
    where = slice_of(op, operands)
    kept = kept_dimensions(op.attributes["static_sizes"], op.operands[0].type.shape)
    require_same_shape(part.shape, [where[1][dimension] for dimension in kept])
    if isinstance(tensor, StoredTensor):
        taken = window(tensor.shape, *where)
        entries = {
            point: value
            for point, value in tensor.by_point().items()
            if not all(map(_places, taken, point))
        }
        for point, value in kept_entries(op.operands[0], part):
            places = dict(zip(kept, point, strict=True))
            entries[tuple(each[places.get(at, 0)] for at, each in enumerate(taken))] = value
        return _stored(frame, op, tensor.shape, list(entries.items()))
    result = dense(frame, tensor).copy()
    result[_taken(tensor.shape, where)] = dense(frame, part).reshape(where[1])
    return result


def require_same_count(source: Sequence[int], target: Sequence[int]) -> None:
    if math.prod(source) != math.prod(target) or min(target, default=0) < 0:
        raise UndefinedBehaviourError(f"cannot reshape {tuple(source)} to {tuple(target)}")


def reshaped(frame: Frame, op: Op, tensor: AnyTensor, shape: Sequence[int]) -> AnyTensor:
    """Elements keep their place in row-major order. A sparse tensor keeps its stored zeros."""
    require_same_count(tensor.shape, shape)
    if not (isinstance(tensor, StoredTensor) and is_sparse(op.type)):
        return _result(frame, op, dense(frame, tensor).reshape(shape))
    op.type.require(shape)

    def moved(point: Sequence[int]) -> tuple[int, ...]:
        place, indices = 0, []
        for index, size in zip(point, tensor.shape, strict=True):
            place = place * size + index
        for size in reversed(shape):
            place, index = divmod(place, size)
            indices.append(index)
        return tuple(reversed(indices))

    entries = [(moved(point), value) for point, value in tensor.by_point().items()]
    return pack(frame.machine, op.type, shape, entries)


def collapsed_shape(op: Op, shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[each] for each in group) for group in op.attributes["reassociation"]]


def expanded_shape(op: Op, shape: Sequence[int], sizes: Sequence[int]) -> list[int]:
    expanded = op.mixed("static_output_shape", sizes)
    require_same_shape(collapsed_shape(op, expanded), shape)
    return expanded


@rule("tensor.reshape")
def reshape(frame: Frame, op: Op, tensor: AnyTensor, shape: Array) -> AnyTensor:
    return reshaped(frame, op, tensor, list(map(defined, shape)))


@rule("tensor.collapse_shape")
def collapse_shape(frame: Frame, op: Op, tensor: AnyTensor) -> AnyTensor:
    return reshaped(frame, op, tensor, collapsed_shape(op, tensor.shape))


@rule("tensor.expand_shape")
def expand_shape(frame: Frame, op: Op, tensor: AnyTensor, *sizes: int) -> AnyTensor:
    return reshaped(frame, op, tensor, expanded_shape(op, tensor.shape, sizes))


def _joined_shape(shapes: Sequence[Sequence[int]], dimension: int) -> tuple[int, ...]:
    total = sum(shape[dimension] for shape in shapes)
    joined = [(*shape[:dimension], total, *shape[dimension + 1 :]) for shape in shapes]
    require_same_shape(*joined)
    return joined[0]


@rule("tensor.concat", "sparse_tensor.concatenate")
def concat(frame: Frame, op: Op, *tensors: AnyTensor) -> AnyTensor:
    along = op.attributes["dim" if op.name == "tensor.concat" else "dimension"]
    shape = _joined_shape([each.shape for each in tensors], along)
    if is_sparse(op.type):
        return _stored(frame, op, shape, _joined_entries(op, tensors, along))
    return _result(frame, op, np.concatenate([dense(frame, each) for each in tensors], along))


def _joined_entries(op: Op, tensors: Sequence[AnyTensor], along: int) -> list[Entry]:
    start, entries = 0, []
    for name, tensor in zip(op.operands, tensors, strict=True):
        for point, value in kept_entries(name, tensor):
            entries.append(((*point[:along], start + point[along], *point[along + 1 :]), value))
        start += tensor.shape[along]
    return entries


@rule("tensor.pad")
def pad(frame: Frame, op: Op, *operands: Any) -> AnyTensor:
    (tensor,), low, high = op.segments(operands)
    low, high, source = (
        op.mixed("static_low", low),
        op.mixed("static_high", high),
        dense(frame, tensor),
    )
    if min(low + high, default=0) < 0:
        raise UndefinedBehaviourError(f"the padding {low}, {high} is negative")
    shape = list(map(sum, zip(low, source.shape, high, strict=True)))
    frame.machine.spend_on(shape)

    def element(point: tuple[int, ...]) -> Any:
        within = tuple(index - start for index, start in zip(point, low, strict=True))
        return (
            source[within]
            if is_inside(source.shape, within)
            else frame.run(op.regions[0], *point)[0]
        )

    array = array_of(shape, [element(point) for point in points(shape)])
    if not is_sparse(op.type):
        return _result(frame, op, array)
    entries = {point: array[point] for point in points(shape) if defined(array[point]) != 0}
    for point, value in kept_entries(op.operands[0], tensor):
        entries[tuple(map(sum, zip(point, low, strict=True)))] = value
    return _stored(frame, op, shape, sorted(entries.items()))
