"""Lets upstream's ops, and all passes on them, take a format that upstream cannot spell.

Only an argument of a public function is stored in such a format. `loom.view` gives it the type of
the plain format with the same entries, and the loops over the view read the argument's buffers.
"""

import functools

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, element_type, emit, index_attr
from passloom_plugin.core.casts import CAST, cast
from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.core.indices import Index
from passloom_plugin.core.patterns import ERASE, Rewrite, apply_once, pattern
from passloom_plugin.core.traversal import (
    after_definition,
    body_of,
    defining_op,
    function_type,
    has_body,
    is_public,
    ops_in,
    symbol_name,
    users,
    values_defined_by,
)
from passloom_plugin.formats.layout import ENTRY_COUNT, Field, layout_of
from passloom_plugin.formats.types import (
    encoding_of,
    specifier_kind_attribute,
    specifier_type,
    with_format,
)

VIEW = "loom.view"
_MEASURES = ("tensor.dim", "sparse_tensor.lvl", "sparse_tensor.number_of_entries")
_READERS = (*_MEASURES, "sparse_tensor.extract_iteration_space", "sparse_tensor.extract_value")


def source_of(tensor: Value) -> Value | None:
    view = defining_op(tensor, VIEW)
    return None if view is None else view.operands[0]


def plain_type(of: ir.Type) -> ir.Type:
    encoding = encoding_of(of)
    return of if encoding is None or encoding.is_upstreams else with_format(of, encoding.plain)


def insert_views(root: ir.Operation) -> None:
    """Afterwards, all but those arguments have plain types."""
    plain, ops = functools.cache(plain_type), ops_in(root)
    called = {symbol_name(op, "callee") for op in ops if op.name == "func.call"}
    for op in ops:
        is_entry = op.name == "func.func" and is_public(op) and has_body(op)
        kept = list(body_of(op).arguments) if is_entry else []
        with op.location:
            for value in (each for each in values_defined_by(op) if plain(each.type) != each.type):
                if value not in kept:
                    value.set_type(plain(value.type))
                elif symbol_name(op) in called:
                    raise PassError(
                        op, "a function that takes such a format and is called must be private"
                    )
                elif any(user.name not in (VIEW, CAST) for user in users(value)):
                    with after_definition(value):
                        view = emit(VIEW, value, to=plain(value.type))
                    value.replace_all_uses_except(view, view.owner.operation)
            if op.name == "func.func":
                old = function_type(op)
                inputs = old.inputs if is_entry else list(map(plain, old.inputs))
                new = ir.FunctionType.get(inputs, list(map(plain, old.results)))
                op.attributes["function_type"] = ir.TypeAttr.get(new)


def uses_of_buffers(view: Value) -> list[tuple[ir.Operation, int]]:
    """The operands that need the plain format's buffers, which a view lacks."""
    uses = ((use.owner.operation, use.operand_number) for use in view.uses)
    return [(op, number) for op, number in uses if op.name not in _READERS]


def viewed_buffer(view: Value, field: Field) -> Value:
    fields, parts = _parts(view)
    return parts[fields.index(field)]


def lower_views(root: ir.Operation) -> None:
    """Once the loops over them are lowered, only their sizes are still asked."""
    if ops_in(root, VIEW):
        apply_once(root, [measure_view])
        apply_once(root, [erase_view])


@pattern(*_MEASURES)
def measure_view(op: ir.OpView) -> Rewrite:
    view = op.operands[0]
    if source_of(view) is None or (encoding := encoding_of(view.type)) is None:
        return None
    if len(op.operands) == 1:
        return ix.load(viewed_buffer(view, ENTRY_COUNT), [0])
    specifier, kind = _parts(view)[1][-1], specifier_kind_attribute("lvl_sz")
    sizes: dict[int, Index] = {}
    for number, axis in enumerate(encoding.axes or ()):
        where = {"level": index_attr(number), "specifierKind": kind}
        size = emit("sparse_tensor.storage_specifier.get", specifier, to=None, **where)
        key = axis.dimension if op.operation.name == "tensor.dim" else number
        sizes[key] = ix.mul(sizes.get(key, 1), size)
    if (asked := ix.known(op.operands[1])) in sizes:
        return ix.value(sizes[asked])
    chosen: Index = 0
    for key, each in sizes.items():
        chosen = ix.select(ix.equal(op.operands[1], key), each, chosen)
    return ix.value(chosen)


@pattern(VIEW)
def erase_view(op: ir.OpView) -> Rewrite:
    for user in users(op.result):
        raise PassError(user, f"'{user.name}' cannot take a view: run loom-sparsify before this")
    return ERASE


def _parts(view: Value) -> tuple[tuple[Field, ...], Values]:
    """The buffers and the specifier. The cast meets its inverse in the storage lowering."""
    source = source_of(view)
    encoding = source and encoding_of(source.type)
    assert source and encoding
    fields, dynamic = layout_of(encoding).fields, [ir.ShapedType.get_dynamic_size()]
    elements = (element_type(view) if f.width is None else ix.of_width(f.width) for f in fields)
    types = [ir.MemRefType.get(dynamic, element) for element in elements]
    with after_definition(source):
        return fields, cast([source], [*types, specifier_type(source.type)])
