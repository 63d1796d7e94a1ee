"""Lowers `sparse_tensor.reorder_coo`, with the sort that it names."""

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, allocate, create, element_type, emit
from passloom_plugin.core.control import for_each
from passloom_plugin.core.traversal import AnyOp
from passloom_plugin.formats.assembly import assemble, level_sizes
from passloom_plugin.formats.axes import axes_of, split
from passloom_plugin.formats.layout import Field, layout_of
from passloom_plugin.formats.ordering import sort
from passloom_plugin.formats.types import encoding_of
from passloom_plugin.sparse.streams.foreach import foreach


def reordered(op: AnyOp) -> Value:
    source, encoding = op.operands[0], encoding_of(op.result.type)
    assert encoding is not None, "the verifier admits only COO here"
    axes, most = axes_of(encoding), emit("sparse_tensor.number_of_entries", source)
    rank, number = len(axes), ix.of_width(encoding.coordinate_width)
    keys = allocate([ix.value(ix.mul(most, rank))], number)
    values = allocate([most], element_type(source))

    def append(at: Values, value: Value, carried: Values) -> Values:
        (entry,) = carried
        for level, axis in enumerate(axes):
            ix.store(split(axis, at[axis.dimension]), keys, [ix.add(ix.mul(entry, rank), level)])
        create("memref.store", [value, values, entry])
        return [ix.value(ix.add(entry, 1))]

    (count,) = foreach(source, [ix.value(0)], append)
    sort(keys, count, rank, [values], op.attributes["algorithm"])

    def coordinates(field: Field) -> Value:
        if len(field.levels) == rank:
            return keys
        own = allocate([count], number)

        def copy(entry: Value) -> None:
            ix.store(ix.load(keys, [ix.add(ix.mul(entry, rank), field.levels.start)]), own, [entry])

        for_each(0, count, copy)
        return own

    positions = allocate([2], ix.of_width(encoding.position_width))
    ix.store(0, positions, [0])
    ix.store(count, positions, [1])
    fields = layout_of(encoding).fields[1:-1]
    buffers = [positions, *map(coordinates, fields), values]
    lengths = [2, *(ix.mul(count, len(field.levels)) for field in fields), count]
    return assemble(op.result.type, level_sizes(source), buffers, lengths)
