"""The pass, and its rules for the ops that only read a tensor's buffers or its specifier."""

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, create, read_integer
from passloom_plugin.core.casts import CAST
from passloom_plugin.core.control import as_value
from passloom_plugin.core.conversion import convert_types
from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.core.memrefs import cast_buffer, front, subview
from passloom_plugin.core.passes import Pass
from passloom_plugin.core.patterns import ERASE, Rewrite, apply_greedily, apply_once, pattern
from passloom_plugin.core.traversal import defining_op, ops_in, users
from passloom_plugin.core.type_map import Converted
from passloom_plugin.formats.assembly import GETTERS, buffer_types, length_in
from passloom_plugin.formats.buffers.allocation import lower_copy, lower_empty, lower_expand
from passloom_plugin.formats.buffers.arrays import lower_assemble, lower_disassemble
from passloom_plugin.formats.buffers.printing import lower_print
from passloom_plugin.formats.buffers.sizes import lower_dim, lower_level_size, lower_translation
from passloom_plugin.formats.insertion.lower import lower_insertions
from passloom_plugin.formats.layout import Field, FieldKind, Layout, layout_of
from passloom_plugin.formats.types import encoding_of, is_sparse, specifier_type


class LowerStorage(Pass, name="loom-lower-storage", anchor="builtin.module"):
    """Turn each sparse tensor into its buffers and a storage specifier.

    Signatures are those of upstream's `sparse-tensor-codegen`. Insertions are checked for their
    order and their index widths. Run it after `loom-sparsify` and `loom-iteration-to-scf`.
    """

    def run(self, root: ir.Operation) -> None:
        apply_greedily(root, [])  # An unused tensor would be allocated all the same.
        apply_once(root, [lower_empty])
        lower_insertions(root)
        makers = [lower_copy, lower_expand, lower_assemble, lower_disassemble]
        apply_once(root, [*makers, lower_dim, lower_translation, lower_print, lower_library_test])
        readers = [lower_level_size, lower_count, lower_getter]
        convert_types(root, _parts, [*readers, lower_renaming, lower_deallocation])
        _refuse_leftovers(root)


def _parts(old: ir.Type) -> list[ir.Type] | None:
    return [*buffer_types(old), specifier_type(old)] if is_sparse(old) else None


@pattern("sparse_tensor.number_of_entries")
def lower_count(op: ir.OpView, operands: list[Values]) -> Value:
    return length_in(operands[0][-1], _layout(op).fields[-1])


@pattern(*GETTERS)
def lower_getter(op: ir.OpView, operands: list[Values]) -> Value:
    """The buffers of a batch level come whole, as their type has no strides."""
    layout, (*buffers, specifier) = _layout(op), operands[0]
    field = _wanted_field(op, layout)
    buffer = buffers[layout.fields.index(field)]
    if len(field.levels) > 1 and "level" in op.attributes:
        offset, stride = read_integer(op, "level") - field.levels.start, len(field.levels)
        buffer = subview(buffer, offset, ix.div(length_in(specifier, field), stride), stride)
    elif not layout.batch_rank:
        buffer = front(buffer, length_in(specifier, field))
    return cast_buffer(buffer, op.result.type)


def _wanted_field(op: ir.OpView, layout: Layout) -> Field:
    name = op.operation.name.removeprefix("sparse_tensor.")
    if name == "coordinates_buffer":
        return next(field for field in layout.fields if len(field.levels) > 1)
    level = read_integer(op, "level") if "level" in op.attributes else None
    if (number := layout.find(FieldKind(name), level)) is None:
        raise PassError(op, f"level {level} stores no {name}")
    return layout.fields[number]


@pattern("tensor.cast", "sparse_tensor.reinterpret_map", "sparse_tensor.load")
def lower_renaming(op: ir.OpView, operands: list[Converted]) -> Rewrite:
    parts, types = operands[0], _parts(op.result.type)
    if isinstance(parts, ir.Value) or types is None or parts[-1].type != types[-1]:
        return None
    is_same = encoding_of(op.operands[0].type) == encoding_of(op.result.type)
    if op.operation.name == "tensor.cast" and not is_same:
        return None
    return [*map(cast_buffer, parts[:-1], types), parts[-1]]


@pattern("bufferization.dealloc_tensor")
def lower_deallocation(op: ir.OpView, operands: list[Converted]) -> Rewrite:
    if isinstance(parts := operands[0], ir.Value):
        return None
    for buffer in parts[:-1]:
        create("memref.dealloc", [buffer])
    return ERASE


@pattern("sparse_tensor.has_runtime_library")
def lower_library_test(op: ir.OpView) -> Value:
    return as_value(False)


def _layout(op: ir.OpView) -> Layout:
    encoding = encoding_of(op.operands[0].type)
    assert encoding is not None, "the verifier admits only sparse tensors here"
    return layout_of(encoding)


def _refuse_leftovers(root: ir.Operation) -> None:
    """An op that has no rule keeps its sparse tensors, behind casts."""
    for cast in ops_in(root, CAST):
        if any(map(is_sparse, cast.results.types)):
            user = users(cast.results[0])[0]
            raise PassError(user, f"'{user.name}' cannot take a sparse tensor")
        for maker in (defining_op(each) or cast for each in cast.operands if is_sparse(each.type)):
            raise PassError(maker, f"'{maker.name}' cannot give a sparse tensor")
