"""Placeholders that let one side of a use change its type before the other."""

from collections.abc import Sequence

from mlir import ir

from passloom_plugin.core.building import Value, Values, create, types_of
from passloom_plugin.core.erasure import erase_unchecked
from passloom_plugin.core.traversal import AnyOp, after_definition, defining_op, is_used, ops_in

CAST = "builtin.unrealized_conversion_cast"


def cast(values: Sequence[Value], types: Sequence[ir.Type]) -> Values:
    """A placeholder that presents `values` as `types` until `drop_casts` resolves it."""
    if types_of(values) == list(types):
        return list(values)
    return list(create(CAST, values, types).results) if types else []


def uncast(value: Value, types: Sequence[ir.Type]) -> Values:
    """Like `cast`, but takes what `value` was cast from, if that has these types."""
    source = defining_op(value, CAST)
    if source is not None and len(source.results) == 1 and types_of(source.operands) == list(types):
        return list(source.operands)
    return cast([value], types)


def change_type(value: Value, new: ir.Type, adapter: str = CAST) -> None:
    """Its users get the old type from an op named `adapter`."""
    old = value.type
    value.set_type(new)
    with after_definition(value):
        stand_in = create(adapter, [value], [old])
    value.replace_all_uses_except(stand_in.result, stand_in)


def drop_casts(root: AnyOp) -> list[ir.Operation]:
    """Resolves casts that undo other casts, erases the unused ones, and returns the rest."""
    casts = ops_in(root, CAST)
    for op in casts:
        types = op.results.types
        source: ir.Operation | None = op
        while source is not None and types_of(source.operands) != types:
            source = _feeding_cast(source)
        if source is not None:
            for result, original in zip(op.results, source.operands, strict=True):
                result.replace_all_uses_with(original)
    while True:
        used = []
        for op in reversed(casts):
            if any(map(is_used, op.results)):
                used.append(op)
            else:
                erase_unchecked(op)
        if len(used) == len(casts):
            return casts
        casts = used[::-1]


def _feeding_cast(op: ir.Operation) -> ir.Operation | None:
    operands = list(op.operands)
    source = defining_op(operands[0], CAST) if operands else None
    return source if source is not None and list(source.results) == operands else None
