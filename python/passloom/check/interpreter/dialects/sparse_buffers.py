"""The sparse_tensor ops that show a tensor's buffers, or make a tensor of buffers."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from passloom.check.interpreter.arrays import Array, filled, points
from passloom.check.interpreter.code import Op
from passloom.check.interpreter.dialects import specifier
from passloom.check.interpreter.dialects.llvm import Aggregate
from passloom.check.interpreter.errors import UndefinedBehaviourError
from passloom.check.interpreter.machine import Frame, rule
from passloom.check.interpreter.memory import Buffer, View, allocate
from passloom.check.interpreter.poison import defined
from passloom.check.interpreter.storage import (
    VALUES,
    StoredField,
    StoredTensor,
    fields_of,
    shape_of_levels,
    sharers,
)
from passloom.check.interpreter.types import Shaped, TensorType
from passloom_plugin.formats.levels import LOOSE_COMPRESSED


def _buffer(tensor: StoredTensor, field: StoredField) -> View:
    if field not in tensor.buffers:
        raise UndefinedBehaviourError(f"level {field.level} stores no {field.kind}")
    return tensor.owner.buffers[field]


@rule("sparse_tensor.positions")
def positions(frame: Frame, op: Op, tensor: StoredTensor) -> View:
    return _buffer(tensor, StoredField("positions", op.attributes["level"]))


@rule("sparse_tensor.coordinates")
def coordinates(frame: Frame, op: Op, tensor: StoredTensor) -> View:
    level = op.attributes["level"]
    _buffer(tensor, StoredField("coordinates", sharers(tensor.encoding, level)[0]))
    return tensor.owner.coordinates(level)


@rule("sparse_tensor.coordinates_buffer")
def coordinates_buffer(frame: Frame, op: Op, tensor: StoredTensor) -> View:
    groups = (sharers(tensor.encoding, level) for level in range(len(tensor.sizes)))
    return _buffer(tensor, StoredField("coordinates", next(each[0] for each in groups if each[1:])))


rule("sparse_tensor.values")(lambda frame, op, tensor: _buffer(tensor, VALUES))
rule("sparse_tensor.number_of_entries")(lambda frame, op, tensor: tensor.buffers[VALUES].shape[-1])


def _cut(view: View, length: int) -> View:
    """The first `length` elements of each batch."""
    if not 0 <= length <= view.shape[-1]:
        raise UndefinedBehaviourError(f"a buffer of {view.shape[-1]} elements cannot hold {length}")
    return dataclasses.replace(view, shape=(*view.shape[:-1], length))


@rule("sparse_tensor.assemble")
def assemble(frame: Frame, op: Op, *arrays: Array) -> StoredTensor:
    """The positions say how much of each buffer is in use."""
    encoding, batch_rank = op.type.encoding, op.type.encoding.batch_rank
    buffers = {}
    for field, array in zip(fields_of(encoding), arrays, strict=True):
        frame.machine.spend(array.size)
        buffers[field] = View.holding(array.reshape(*array.shape[:batch_rank], -1), "tensor")
    tensor = StoredTensor(encoding, op.type.element, op.type.sizes(), buffers)
    count, batches = 1, list(points(tensor.sizes[:batch_rank]))
    for number, level in list(enumerate(encoding.levels))[batch_rank:]:
        if (field := StoredField("positions", number)) in buffers:
            is_loose = level.format == LOOSE_COMPRESSED
            buffers[field] = _cut(buffers[field], 2 * count if is_loose else count + 1)
        frame.machine.spend(count)
        spans = (tensor.positions_under(number, at, n) for at in batches for n in range(count))
        count = max((span.stop for span in spans), default=0)
        if (field := StoredField("coordinates", number)) in buffers:
            buffers[field] = _cut(buffers[field], count * len(sharers(encoding, number)))
    buffers[VALUES] = _cut(buffers[VALUES], count)
    tensor.check()
    return tensor


@rule("sparse_tensor.disassemble")
def disassemble(frame: Frame, op: Op, tensor: StoredTensor, *destinations: Array) -> list[Any]:
    """Gives the destinations with the buffers at their front, and then the buffers' lengths."""
    arrays, lengths = [], []
    length_names = op.results[len(destinations) :]
    for view, destination, name in zip(
        tensor.buffers.values(), destinations, length_names, strict=True
    ):
        frame.machine.spend(destination.size)
        target = View.holding(destination.reshape(*view.shape[:-1], -1), "tensor")
        _cut(target, view.shape[-1]).write(view.read())
        arrays.append(target.read().reshape(destination.shape))
        of = name.type
        is_boxed = isinstance(of, Shaped)
        lengths.append(
            filled((), of.element.fit(view.shape[-1])) if is_boxed else of.fit(view.shape[-1])
        )
    return [*arrays, *lengths]


def from_fields(of: TensorType, views: Sequence[View], sizes: Aggregate) -> StoredTensor:
    """A tensor as the storage lowering holds it: its buffers, and a specifier."""
    encoding = of.encoding
    assert encoding is not None
    extents = [defined(sizes).get((specifier.LEVEL_SIZES, n)) for n in range(len(encoding.levels))]
    shape = shape_of_levels(encoding, list(map(defined, extents)))
    of.require(shape)
    buffers = {}
    for number, (field, view) in enumerate(zip(fields_of(encoding), views, strict=True)):
        # Tensors may share cells, and each is still deallocated on its own.
        own = dataclasses.replace(view, buffer=Buffer(view.buffer.live_cells(), "tensor"))
        buffers[field] = _cut(own, sizes.get((specifier.BUFFER_SIZES, number)))
    tensor = StoredTensor(encoding, of.element, shape, buffers)
    tensor.check()
    return tensor


def to_fields(op: Op, tensor: StoredTensor) -> list[Any]:
    sizes, views = specifier.blank(op), list(tensor.buffers.values())
    for level, size in enumerate(tensor.sizes):
        sizes = sizes.set((specifier.LEVEL_SIZES, level), size)
    if tensor.packed:
        views = [View.holding(each, "tensor") for each in tensor.packed()]
        return [*views, sizes.set((specifier.BUFFER_SIZES, 0), views[-1].shape[0])]
    for number, view in enumerate(views):
        sizes = sizes.set((specifier.BUFFER_SIZES, number), view.shape[-1])
    return [*views, sizes]


@rule("sparse_tensor.push_back", takes_poison=True)
def push_back(
    frame: Frame, op: Op, size: int, view: View, element: Any, count: int = 1
) -> list[Any]:
    """A buffer that is too short is replaced by one of at least twice its length."""
    end, (capacity,) = defined(size) + defined(count), defined(view).shape
    if end > capacity and "inbounds" not in op.attributes:
        while capacity < end:
            capacity = max(2 * capacity, 1)
        old, view = view, allocate(frame, op, op.results[0].type, [capacity], "heap")
        _cut(view, old.shape[0]).write(old.read())
        old.buffer.free(op, "heap")
    frame.machine.spend(max(count, 0))
    for index in range(size, end):
        view[index,] = element
    return [view, end]


@rule("sparse_tensor.sort")
def sort(frame: Frame, op: Op, count: int, rows: View, *companions: View) -> None:
    """Each row starts with its keys, which `perm_map` ranks. The companions move with the rows."""
    ranking, unsigned = op.attributes["perm_map"], op.operands[1].type.element.to_bits
    width = ranking.input_count + op.attributes.get("ny", 0)
    frame.machine.spend(count * width)
    table = _cut(rows, count * width).read().reshape(count, width)
    order = sorted(
        range(count), key=lambda n: [unsigned(defined(key)) for key in ranking(table[n])]
    )
    _cut(rows, count * width).write(table[order].ravel())
    for view in (_cut(each, count) for each in companions):
        view.write(view.read()[order])
