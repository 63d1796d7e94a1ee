"""Builds the formats that the sparsifier's loops cannot append to, from ones that they can."""

import functools
from collections.abc import Callable
from typing import NamedTuple

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import (
    Value,
    Values,
    allocate,
    constant,
    create,
    element_type,
    emit,
    is_nonzero,
    types_of,
)
from passloom_plugin.core.control import any_of, branch, for_each, for_loop, require
from passloom_plugin.core.indices import Index
from passloom_plugin.formats.assembly import (
    assemble,
    buffer_types,
    buffers_of,
    empty,
    level_sizes,
    positions_for,
    require_width,
    shape_of,
)
from passloom_plugin.formats.axes import axes_of, axis_size
from passloom_plugin.formats.encoding import Encoding
from passloom_plugin.formats.layout import layout_of
from passloom_plugin.formats.types import encoding_of
from passloom_plugin.sparse.streams.dense import walk_elements
from passloom_plugin.sparse.streams.foreach import foreach


def inserted(source: Value, tensor: ir.Type) -> Value:
    """The entries of `source`, which must come in the order of the levels of `tensor`."""
    start = empty(tensor, shape_of(source))
    (grown,) = foreach(
        source, [start], lambda at, value, last: [emit("tensor.insert", value, *last, *at)]
    )
    return emit("sparse_tensor.load", grown, hasInserts=ir.UnitAttr.get())


def with_quota(dense: Value, tensor: ir.Type) -> Value:
    """For n:m. A block with fewer than n nonzeros stores its first zeros too."""
    encoding, shape = encoding_of(tensor), shape_of(dense)
    assert encoding is not None
    axes, quota = axes_of(encoding), encoding.levels[-1].stored_per_block
    sizes, last = [axis_size(axis, shape[axis.dimension]) for axis in axes], axes[-1]
    count = ix.value(functools.reduce(ix.mul, sizes[:-1], quota))
    require_width(ix.sub(sizes[-1], 1), encoding.coordinate_width, "coordinates")
    coordinates, values = (allocate([count], of.element_type) for of in buffer_types(tensor))

    def pack_block(first: Values, _: Value, cursor: Values) -> Values:
        def element(place: Value) -> Value:
            at = [ix.add(x, place) if n == last.dimension else x for n, x in enumerate(first)]
            return emit("tensor.extract", dense, *ix.values(at))

        def subtract(place: Value, left: Values) -> Values:
            return [ix.value(ix.sub(left[0], ix.cast(is_nonzero(element(place)), place.type)))]

        def take(place: Value, carried: Values) -> Values:
            (position, zeros), value = carried, element(place)

            def store() -> Values:
                ix.store(place, coordinates, [position])
                create("memref.store", [value, values, position])
                left = ix.select(is_nonzero(value), zeros, ix.sub(zeros, 1))
                return [ix.value(ix.add(position, 1)), left]

            is_stored = any_of([is_nonzero(value), ix.less(0, zeros)])
            return branch(is_stored, types_of(carried), store, lambda: carried)

        (zeros,) = for_loop(0, sizes[-1], [ix.value(quota)], subtract)
        message = f"a block of an n:m level may have at most {quota} elements that are not zero"
        require(ix.at_most(zeros, quota), message)
        return for_loop(0, sizes[-1], [*cursor, zeros], take)[:1]

    walk_elements(dense, axes[:-1], [ix.value(0)], pack_block)
    return assemble(tensor, ix.values(sizes), [coordinates, values])


class _Row(NamedTuple):
    """What one batch has of a buffer."""

    length: Index
    element: Callable[[Value], Value]


def in_batches(whole: Value, tensor: ir.Type) -> Value:
    """Cuts up the buffers of an `unbatched` format. Zeros pad the rows to one length."""
    encoding = encoding_of(tensor)
    assert encoding is not None
    sizes, sources = level_sizes(whole), buffers_of(whole)
    batches, fields = sizes[: encoding.batch_rank], layout_of(encoding).fields
    count = functools.reduce(ix.mul, list[Index](batches))
    rows = functools.partial(_rows, encoding, sizes, sources)

    def measure(batch: Value, most: Values) -> Values:
        return ix.values(list(map(ix.maximum, most, (row.length for row in rows(batch)))))

    lengths = for_loop(0, count, ix.values([0] * len(fields)), measure)
    buffers = [
        allocate([*batches, length], of.element_type)
        for length, of in zip(lengths, buffer_types(tensor), strict=True)
    ]

    def fill(batch: Value) -> None:
        at, rest = list[Value](), batch
        for size in reversed(batches):
            at.insert(0, ix.rem(rest, size))
            rest = ix.value(ix.div(rest, size))
        for field, buffer, row in zip(fields, buffers, rows(batch), strict=True):
            _store(row, buffer, at, field.width, field.kind.value)

    for_each(0, count, fill)
    return assemble(tensor, sizes, buffers)


def _rows(encoding: Encoding, sizes: Values, sources: Values, batch: Value) -> list[_Row]:
    """In the layout's order. The batch has the positions `start` to `stop` of each level."""
    layout, rows = layout_of(encoding), list[_Row]()
    start: Index = batch
    stop = ix.add(batch, 1)
    for group in encoding.groups[encoding.batch_rank :]:
        head = encoding.levels[group.start]
        if head.is_full:
            start, stop = (ix.mul(each, sizes[group.start]) for each in (start, stop))
            continue
        if head.has_positions:
            positions, parent = sources[len(rows)], start
            length = positions_for(head, ix.sub(stop, start))
            start, stop = (ix.load(positions, [each]) for each in (start, stop))
            is_packed = head.format.consecutive
            rows.append(_Row(length, functools.partial(_position, positions, parent, is_packed)))
        for field in dict.fromkeys(map(layout.coordinates, group)):
            ends = (ix.mul(each, len(field.levels)) for each in (start, stop))
            rows.append(_part(sources[len(rows)], *ends))
    return [*rows, _part(sources[-1], start, stop)]


def _position(positions: Value, first: Index, is_packed: bool, at: Value) -> Value:
    """A loose level has each position twice: as one parent's end, and as the next one's begin."""
    own = ix.add(first, at if is_packed else ix.ceil_div(at, 2))
    return ix.value(ix.sub(ix.load(positions, [own]), ix.load(positions, [first])))


def _part(buffer: Value, start: Index, stop: Index) -> _Row:
    return _Row(
        ix.sub(stop, start), lambda at: emit("memref.load", buffer, ix.value(ix.add(start, at)))
    )


def _store(row: _Row, buffer: Value, batch: Values, width: int | None, what: str) -> None:
    def copy(at: Value) -> None:
        element = row.element(at)
        if width is not None:
            require_width(element, width, what)
            element = ix.cast(element, element_type(buffer))
        create("memref.store", [element, buffer, *batch, at])

    def pad(at: Value) -> None:
        create("memref.store", [constant(element_type(buffer), 0), buffer, *batch, at])

    for_each(0, row.length, copy)
    for_each(row.length, ix.size_of(buffer, len(batch)), pad)
