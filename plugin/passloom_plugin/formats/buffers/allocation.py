"""Allocates empty sparse tensors, copies, and the workspace of `sparse_tensor.expand`."""

from collections.abc import Callable, Sequence

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, allocate, constant, create, element_type
from passloom_plugin.core.control import for_each_element
from passloom_plugin.core.indices import Index
from passloom_plugin.core.memrefs import cast_buffer
from passloom_plugin.core.patterns import Rewrite, pattern
from passloom_plugin.core.traversal import after_definition, users
from passloom_plugin.dialects import facts
from passloom_plugin.formats.assembly import (
    assemble,
    buffer_types,
    copy_of,
    level_sizes,
    positions_for,
)
from passloom_plugin.formats.axes import axes_of, axis_size
from passloom_plugin.formats.encoding import Encoding
from passloom_plugin.formats.insertion.flow import will_grow
from passloom_plugin.formats.layout import Field, layout_of
from passloom_plugin.formats.types import encoding_of, is_sparse


@pattern("tensor.empty", "bufferization.alloc_tensor")
def lower_empty(op: ir.OpView) -> Rewrite:
    if (encoding := encoding_of(op.result.type)) is None:
        return None
    if len(op.operands) and op.operands[0].type == op.result.type:
        return None
    of, given = ir.ShapedType(op.result.type), iter(op.operands)
    shape = [next(given) if of.is_dynamic_dim(at) else of.shape[at] for at in range(of.rank)]
    sizes = [axis_size(axis, shape[axis.dimension]) for axis in axes_of(encoding)]
    return _blank(of, encoding, sizes, will_grow(op.result))


@pattern("bufferization.alloc_tensor")
def lower_copy(op: ir.OpView) -> Rewrite:
    return copy_of(op.operands[0]) if is_sparse(op.result.type) else None


def _blank(tensor: ir.Type, encoding: Encoding, sizes: Sequence[Index], grows: bool) -> Value:
    """A level without positions is full of zeros, unless insertions are to give its entries."""
    layout = layout_of(encoding)
    types = dict(zip(layout.fields, buffer_types(tensor), strict=True))
    buffers: Values = []
    lengths: list[Index] = []

    def add(field: Field, length: Index, element: Callable[[Value], Value] | None = None) -> None:
        shape = [*sizes[: layout.batch_rank], ix.value(length)]
        buffers.append(allocate(shape, types[field].element_type))
        lengths.append(length)
        if not ix.is_int(length, 0):
            _fill(buffers[-1], element)

    count: Index = 1
    for group in encoding.groups[layout.batch_rank :]:
        head = encoding.levels[group.start]
        if head.is_full:
            count = ix.mul(count, sizes[group.start])
            continue
        if head.has_positions:
            add(layout.positions(group.start), positions_for(head, count, spare=True))
        quota = head.stored_per_block or 1
        count = 0 if head.has_positions or grows else ix.mul(count, quota)
        for field in dict.fromkeys(map(layout.coordinates, group)):
            add(field, count, lambda at, quota=quota: ix.rem(at, quota))  # type: ignore[misc]
    add(layout.fields[-1], count)
    return assemble(tensor, ix.values(sizes), buffers, lengths)


def _fill(buffer: Value, index_at: Callable[[Value], Value] | None = None) -> None:
    """With zeros, or else with a function of the place in the last dimension."""

    def store(at: Values) -> None:
        of = element_type(buffer)
        element = ix.cast(index_at(at[-1]), of) if index_at else constant(of, 0)
        create("memref.store", [element, buffer, *at])

    for_each_element(buffer, store, facts.parallel())


@pattern("sparse_tensor.expand")
def lower_expand(op: ir.OpView) -> Values:
    """A `compress` leaves the workspace blank, so then one serves for all the rows."""
    (tensor,), types = op.operands, op.results.types[:3]
    is_cleared = any(user.name == "sparse_tensor.compress" for user in users(op.results[0]))
    with after_definition(tensor) if is_cleared else ir.InsertionPoint(op):
        size = level_sizes(tensor)[-1]
        values, filled, added = (allocate([size], ir.ShapedType(of).element_type) for of in types)
        _fill(values)
        _fill(filled)
    return [*map(cast_buffer, (values, filled, added), types), ix.value(0)]
