"""Makes sparse tensors whose buffers the caller fills."""

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import (
    Value,
    Values,
    allocate,
    create,
    emit,
    index_attr,
    segments,
)
from passloom_plugin.core.conversion import cast
from passloom_plugin.sparse.layout import Kind, layout_of
from passloom_plugin.sparse.types import encoding_of, specifier_kind_attribute, specifier_type

SIZE_KEYWORDS = {
    Kind.POSITIONS: "pos_mem_sz",
    Kind.COORDINATES: "crd_mem_sz",
    Kind.VALUES: "val_mem_sz",
}


def copy_of(tensor: Value) -> Value:
    """Upstream drops the source of a sparse `alloc_tensor` copy if the level map permutes."""
    encoding = encoding_of(tensor.type)
    if encoding is None or encoding.batch_rank or encoding.is_slice:
        counts = segments(0, 1, 0)
        return emit(
            "bufferization.alloc_tensor", tensor, to=tensor.type, operandSegmentSizes=counts
        )
    buffers = []
    for field in layout_of(encoding).fields:
        which = {"level": index_attr(field.levels.start)} if len(field.levels) == 1 else {}
        getter = "coordinates_buffer" if len(field.levels) > 1 else field.kind.value
        source = emit(f"sparse_tensor.{getter}", tensor, to=None, **which)
        buffers.append(allocate([ix.size_of(source, 0)], ir.ShapedType(source.type).element_type))
        create("memref.copy", [source, buffers[-1]])
    return assemble(tensor.type, level_sizes(tensor), buffers)


def level_sizes(tensor: Value) -> Values:
    encoding = encoding_of(tensor.type)
    levels = range(len(encoding.levels) if encoding else 0)
    return [emit("sparse_tensor.lvl", tensor, ix.value(level)) for level in levels]


def assemble(tensor: ir.Type, extents: Values, buffers: Values) -> Value:
    """A tensor of full buffers, in the layout's order. `sparse_tensor.assemble` needs static sizes.

    The cast meets its inverse in sparse codegen.
    """
    encoding = encoding_of(tensor)
    assert encoding is not None
    specifier = emit("sparse_tensor.storage_specifier.init", to=specifier_type(tensor))
    sizes = [("lvl_sz", range(n, n + 1), size) for n, size in enumerate(extents)]
    for field, buffer in zip(layout_of(encoding).fields, buffers, strict=True):
        sizes.append(
            (SIZE_KEYWORDS[field.kind], field.levels, emit("memref.dim", buffer, ix.value(0)))
        )
    for keyword, levels, size in sizes:
        where = {"level": index_attr(levels.start)} if levels else {}
        where["specifierKind"] = specifier_kind_attribute(keyword)
        specifier = emit("sparse_tensor.storage_specifier.set", specifier, size, to=None, **where)
    return cast([*buffers, specifier], [tensor])[0]
