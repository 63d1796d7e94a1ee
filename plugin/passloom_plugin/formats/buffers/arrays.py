"""Lowers `sparse_tensor.assemble` and `disassemble`, whose buffers are dense tensors."""

import math

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, allocate, create, emit, integer_attr
from passloom_plugin.core.control import for_each_element, greatest
from passloom_plugin.core.indices import Index
from passloom_plugin.core.memrefs import buffer_for, cast_buffer, front, tensor_view
from passloom_plugin.core.patterns import pattern
from passloom_plugin.core.traversal import defining_op
from passloom_plugin.formats.assembly import (
    assemble,
    buffer_types,
    positions_for,
    shape_of,
    take_apart,
)
from passloom_plugin.formats.axes import axes_of
from passloom_plugin.formats.layout import layout_of
from passloom_plugin.formats.types import encoding_of


@pattern("sparse_tensor.assemble")
def lower_assemble(op: ir.OpView) -> Value:
    """The positions say how much of each buffer is in use."""
    tensor, encoding = ir.ShapedType(op.result.type), encoding_of(op.result.type)
    assert encoding is not None, "the verifier admits only sparse tensors here"
    layout, sizes = layout_of(encoding), [axis.size(tensor.shape) for axis in axes_of(encoding)]
    # Not `read_only`: the tensor keeps them, so bufferization must copy one that is needed again.
    given = [flattened(buffer_for(each), layout.batch_rank) for each in op.operands]
    buffers = list(map(cast_buffer, given, buffer_types(tensor)))
    lengths: list[Index] = []
    count: Index = 1
    for group in encoding.groups[layout.batch_rank :]:
        head = encoding.levels[group.start]
        if head.is_full:
            count = ix.mul(count, sizes[group.start])
            continue
        if head.has_positions:
            lengths.append(positions_for(head, count))
            # In a loose level, any parent's children may come last.
            start = count if head.format.consecutive else 0
            count = _greatest(buffers[len(lengths) - 1], start, lengths[-1])
        else:
            count = ix.mul(count, head.stored_per_block or 1)
        fields = dict.fromkeys(map(layout.coordinates, group))
        lengths += [ix.mul(count, len(field.levels)) for field in fields]
    return assemble(tensor, ix.values(sizes), buffers, [*lengths, count])


def _greatest(positions: Value, start: Index, stop: Index, batch: tuple[Value, ...] = ()) -> Value:
    """Of those from `start` to `stop`, in all batches."""
    if len(batch) == ir.ShapedType(positions.type).rank - 1:
        return greatest(start, stop, lambda at: ix.load(positions, [*batch, at]))
    batches = ix.size_of(positions, len(batch))
    return greatest(0, batches, lambda at: _greatest(positions, start, stop, (*batch, at)))


@pattern("sparse_tensor.disassemble")
def lower_disassemble(op: ir.OpView) -> Values:
    tensor, *destinations = op.operands
    parts = take_apart(tensor).values()
    arrays = [_overwritten(each, *part) for each, part in zip(destinations, parts, strict=True)]
    types = op.results.types[len(destinations) :]
    return [*arrays, *(_number(length, of) for (_, length), of in zip(parts, types, strict=True))]


def _overwritten(destination: Value, source: Value, length: Value) -> Value:
    """A copy of `destination` that begins with the first `length` elements of `source`."""
    of, rank = ir.ShapedType(destination.type), ir.ShapedType(source.type).rank
    copy = allocate(shape_of(destination), of.element_type)
    if not defining_op(destination, "tensor.empty"):
        create("memref.copy", [buffer_for(destination, read_only=ir.UnitAttr.get()), copy])
    used, flat = front(source, length), flattened(copy, rank - 1)
    if rank == 1:
        create("memref.copy", [used, front(flat, length)])
    else:  # A strided `memref.copy` would need the runner's library.
        for_each_element(
            used, lambda at: create("memref.store", [emit("memref.load", used, *at), flat, *at])
        )
    return tensor_view(copy, of)


def _number(length: Value, of: ir.Type) -> Value:
    if isinstance(of, ir.ShapedType):
        return emit("tensor.from_elements", ix.cast(length, of.element_type), to=of)
    return ix.cast(length, of)


def flattened(buffer: Value, batch_rank: int) -> Value:
    """The coordinates of array-of-structs COO come as a matrix."""
    of = ir.MemRefType(buffer.type)
    if of.rank <= batch_rank + 1:
        return buffer
    groups = [*([at] for at in range(batch_rank)), range(batch_rank, of.rank)]
    listed = [ir.ArrayAttr.get(list(map(integer_attr, group))) for group in groups]
    is_dynamic = any(map(of.is_dynamic_dim, groups[-1]))
    length = of.get_dynamic_size() if is_dynamic else math.prod(of.shape[batch_rank:])
    flat = ir.MemRefType.get([*of.shape[:batch_rank], length], of.element_type)
    return emit("memref.collapse_shape", buffer, to=flat, reassociation=ir.ArrayAttr.get(listed))
