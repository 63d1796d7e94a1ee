"""Makes sparse tensors whose buffers the caller fills."""

from collections.abc import Sequence

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import (
    Value,
    Values,
    allocate,
    create,
    element_type,
    emit,
    index_attr,
    segments,
)
from passloom_plugin.core.casts import cast
from passloom_plugin.core.control import require
from passloom_plugin.core.indices import Index
from passloom_plugin.core.memrefs import cast_buffer, front
from passloom_plugin.core.traversal import defining_op
from passloom_plugin.formats.encoding import Level
from passloom_plugin.formats.layout import Field, FieldKind, layout_of
from passloom_plugin.formats.types import (
    encoding_of,
    is_sparse,
    specifier_kind_attribute,
    specifier_type,
)

SIZE_KEYWORDS = {
    FieldKind.POSITIONS: "pos_mem_sz",
    FieldKind.COORDINATES: "crd_mem_sz",
    FieldKind.VALUES: "val_mem_sz",
}
GETTERS = tuple(
    f"sparse_tensor.{name}" for name in ("positions", "coordinates", "coordinates_buffer", "values")
)
WIDTH_CHECK = "loom.width_check"
"""Marks a `cf.assert` that wider indices would satisfy."""


def copy_of(tensor: Value) -> Value:
    if not is_sparse(tensor.type):
        counts = segments(0, 1, 0)
        return emit(
            "bufferization.alloc_tensor", tensor, to=tensor.type, operandSegmentSizes=counts
        )
    sources = buffers_of(tensor)
    return assemble(tensor.type, level_sizes(tensor), list(map(copy_buffer, sources)))


def copy_buffer(source: Value) -> Value:
    copy = allocate(shape_of(source), element_type(source))
    create("memref.copy", [source, copy])
    return copy


def buffer_types(tensor: ir.Type) -> list[ir.MemRefType]:
    """In the layout's order. Each has a dimension for each batch level, and then its capacity."""
    encoding, shaped = encoding_of(tensor), ir.ShapedType(tensor)
    assert encoding is not None
    unknown = shaped.get_dynamic_size()
    batches = [
        axis.size(shaped.shape)
        if axis and (axis.within_block or not shaped.is_dynamic_dim(axis.dimension))
        else unknown
        for axis in (level.axis for level in encoding.levels[: encoding.batch_rank])
    ]
    widths = (field.width for field in layout_of(encoding).fields)
    elements = (shaped.element_type if width is None else ix.of_width(width) for width in widths)
    return [ir.MemRefType.get([*batches, unknown], element) for element in elements]


def positions_for(level: Level, parents: Index, spare: bool = False) -> Index:
    """How many a level has. Upstream gives a loose level that it builds one to `spare`."""
    if level.format.consecutive:
        return ix.add(parents, 1)
    return ix.add(ix.mul(parents, level.format.positions_per_parent), int(spare))


def buffers_of(tensor: Value) -> Values:
    """In the layout's order, each cut to the size in use."""
    encoding = encoding_of(tensor.type)
    return [buffer_of(tensor, field) for field in (layout_of(encoding).fields if encoding else ())]


def buffer_of(tensor: Value, field: Field) -> Value:
    encoding = encoding_of(tensor.type)
    assert encoding is not None
    if any(len(region) > 1 for region in encoding.regions if region.stop < len(encoding.levels)):
        # The dialect infers the getters' types as if COO reached to the last level.
        buffer, length = take_apart(tensor)[field]
        return buffer if encoding.batch_rank else front(buffer, length)
    which = {"level": index_attr(field.levels.start)} if len(field.levels) == 1 else {}
    getter = "coordinates_buffer" if len(field.levels) > 1 else field.kind.value
    return emit(f"sparse_tensor.{getter}", tensor, to=None, **which)


def empty(tensor: ir.Type, sizes: Sequence[Index]) -> Value:
    dynamic = [size for at, size in enumerate(sizes) if ir.ShapedType(tensor).is_dynamic_dim(at)]
    return emit("tensor.empty", *ix.values(dynamic), to=tensor)


def dimension_of(shaped: Value, at: int) -> Index:
    """Looks through `tensor.empty`, which would otherwise be allocated only to be measured."""
    of = ir.ShapedType(shaped.type)
    if not of.is_dynamic_dim(at):
        return of.shape[at]
    if op := defining_op(shaped, "tensor.empty"):
        return op.operands[sum(map(of.is_dynamic_dim, range(at)))]
    return ix.size_of(shaped, at)


def shape_of(shaped: Value) -> list[Index]:
    return [dimension_of(shaped, at) for at in range(ir.ShapedType(shaped.type).rank)]


def require_width(largest: Index, width: int, what: str) -> None:
    """Ends the program rather than let a position or a coordinate wrap around."""
    if 0 < width < 64 and not (isinstance(largest, int) and largest < 1 << width):
        message = f"the {what} of a sparse tensor do not fit its index width of {width} bits"
        require(ix.less(largest, 1 << width), message, **{WIDTH_CHECK: ir.UnitAttr.get()})


def level_sizes(tensor: Value) -> Values:
    encoding = encoding_of(tensor.type)
    return [level_size(tensor, level) for level in range(len(encoding.levels) if encoding else 0)]


def level_size(tensor: Value, level: int) -> Value:
    return emit("sparse_tensor.lvl", tensor, ix.value(level))


def assemble(
    tensor: ir.Type, extents: Values, buffers: Values, lengths: Sequence[Index] = ()
) -> Value:
    """A tensor of buffers, in the layout's order, that are full or else have `lengths` in use.

    `sparse_tensor.assemble` needs static sizes. `loom-lower-storage` resolves the cast.
    """
    encoding = encoding_of(tensor)
    assert encoding is not None
    specifier = emit("sparse_tensor.storage_specifier.init", to=specifier_type(tensor))
    sizes = [(_slot("lvl_sz", range(n, n + 1)), size) for n, size in enumerate(extents)]
    lengths = lengths or [ix.size_of(buffer, encoding.batch_rank) for buffer in buffers]
    for field, length in zip(layout_of(encoding).fields, lengths, strict=True):
        sizes.append((_slot(SIZE_KEYWORDS[field.kind], field.levels), ix.value(length)))
    for where, size in sizes:
        specifier = emit("sparse_tensor.storage_specifier.set", specifier, size, to=None, **where)
    return cast([*map(cast_buffer, buffers, buffer_types(tensor)), specifier], [tensor])[0]


def take_apart(tensor: Value) -> dict[Field, tuple[Value, Value]]:
    """The inverse of `assemble`: each whole buffer, with the length in use."""
    encoding = encoding_of(tensor.type)
    assert encoding is not None
    *buffers, specifier = cast([tensor], [*buffer_types(tensor.type), specifier_type(tensor.type)])
    fields = zip(layout_of(encoding).fields, buffers, strict=True)
    return {field: (buffer, length_in(specifier, field)) for field, buffer in fields}


def length_in(specifier: Value, field: Field) -> Value:
    """How much of a buffer is in use."""
    return _get(specifier, _slot(SIZE_KEYWORDS[field.kind], field.levels))


def level_size_in(specifier: Value, level: int) -> Value:
    return _get(specifier, _slot("lvl_sz", range(level, level + 1)))


def _get(specifier: Value, slot: dict[str, ir.Attribute]) -> Value:
    return emit("sparse_tensor.storage_specifier.get", specifier, to=ir.IndexType.get(), **slot)


def _slot(keyword: str, levels: range) -> dict[str, ir.Attribute]:
    """The attributes that name one size of a specifier."""
    where = {"level": index_attr(levels.start)} if levels else {}
    return where | {"specifierKind": specifier_kind_attribute(keyword)}
