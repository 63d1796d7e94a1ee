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
from passloom_plugin.core.traversal import defining_op
from passloom_plugin.formats.layout import Field, FieldKind, layout_of
from passloom_plugin.formats.types import encoding_of, specifier_kind_attribute, specifier_type

SIZE_KEYWORDS = {
    FieldKind.POSITIONS: "pos_mem_sz",
    FieldKind.COORDINATES: "crd_mem_sz",
    FieldKind.VALUES: "val_mem_sz",
}
WIDTH_CHECK = "loom.width_check"
"""Marks a `cf.assert` that wider indices would satisfy."""


def copy_of(tensor: Value) -> Value:
    """Upstream drops the source of a sparse `alloc_tensor` copy if the level map permutes."""
    encoding = encoding_of(tensor.type)
    if encoding is None or encoding.batch_rank or encoding.is_slice:
        counts = segments(0, 1, 0)
        return emit(
            "bufferization.alloc_tensor", tensor, to=tensor.type, operandSegmentSizes=counts
        )
    copies = []
    for source in buffers_of(tensor):
        copies.append(allocate([ix.size_of(source, 0)], element_type(source)))
        create("memref.copy", [source, copies[-1]])
    return assemble(tensor.type, level_sizes(tensor), copies)


def buffers_of(tensor: Value) -> Values:
    """In the layout's order, each cut to the size in use."""
    encoding = encoding_of(tensor.type)
    return [buffer_of(tensor, field) for field in (layout_of(encoding).fields if encoding else ())]


def buffer_of(tensor: Value, field: Field) -> Value:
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
    levels = range(len(encoding.levels) if encoding else 0)
    return [emit("sparse_tensor.lvl", tensor, ix.value(level)) for level in levels]


def assemble(
    tensor: ir.Type, extents: Values, buffers: Values, lengths: Sequence[Index] = ()
) -> Value:
    """A tensor of buffers, in the layout's order, that are full or else have `lengths` in use.

    `sparse_tensor.assemble` needs static sizes. The cast meets its inverse in sparse codegen.
    """
    encoding = encoding_of(tensor)
    assert encoding is not None
    specifier = emit("sparse_tensor.storage_specifier.init", to=specifier_type(tensor))
    sizes = [(_slot("lvl_sz", range(n, n + 1)), size) for n, size in enumerate(extents)]
    lengths = lengths or [ix.size_of(buffer, 0) for buffer in buffers]
    for field, length in zip(layout_of(encoding).fields, lengths, strict=True):
        sizes.append((_slot(SIZE_KEYWORDS[field.kind], field.levels), ix.value(length)))
    for where, size in sizes:
        specifier = emit("sparse_tensor.storage_specifier.set", specifier, size, to=None, **where)
    return cast([*buffers, specifier], [tensor])[0]


def take_apart(tensor: Value) -> dict[Field, tuple[Value, Value]]:
    """The inverse of `assemble`: each whole buffer, with the length in use."""
    encoding = encoding_of(tensor.type)
    assert encoding is not None
    fields, dynamic = layout_of(encoding).fields, [ir.ShapedType.get_dynamic_size()]
    elements = (element_type(tensor) if f.width is None else ix.of_width(f.width) for f in fields)
    types = [ir.MemRefType.get(dynamic, element) for element in elements]
    *buffers, specifier = cast([tensor], [*types, specifier_type(tensor.type)])
    slots = (_slot(SIZE_KEYWORDS[field.kind], field.levels) for field in fields)
    get = "sparse_tensor.storage_specifier.get"
    lengths = (emit(get, specifier, to=ir.IndexType.get(), **where) for where in slots)
    return dict(zip(fields, zip(buffers, lengths, strict=True), strict=True))


def _slot(keyword: str, levels: range) -> dict[str, ir.Attribute]:
    """The attributes that name one size of a specifier."""
    where = {"level": index_attr(levels.start)} if levels else {}
    return where | {"specifierKind": specifier_kind_attribute(keyword)}
