"""One-to-one type conversion, which the bindings lack.

Rules run behind temporary casts; then the ops that merely pass values along are retyped in place;
then casts that undo each other are dropped. Any other op keeps its types, behind a cast.
"""

import functools
from collections.abc import Callable, Iterable, Sequence

from mlir import ir

from passloom_plugin.core.building import Value, create
from passloom_plugin.core.patterns import InPlace, Pattern, Rewrite, apply_once, replacement_values
from passloom_plugin.core.traversal import (
    AnyOp,
    after_definition,
    defining_op,
    is_used,
    ops_in,
    values_defined_by,
)

CAST = "builtin.unrealized_conversion_cast"


def forwards_values(name: str) -> bool:
    """Whether ops of this name pass their operands along without looking at the type."""
    return name == "arith.select" or name.startswith(("func.", "scf.", "cf."))


def convert_types(
    root: AnyOp,
    convert: Callable[[ir.Type], ir.Type | None],
    patterns: Iterable[Pattern] = (),
    *,
    retype: Callable[[str], bool] = forwards_values,
) -> None:
    """Replaces each type for which `convert` gives another.

    A rule is called as `rule(op, operands)`, with converted operands, and returns values of the
    converted result types. `retype` names the ops whose types are changed in place.
    """

    @functools.cache
    def converted(old: ir.Type) -> ir.Type:
        if isinstance(old, ir.FunctionType):
            return ir.FunctionType.get(
                [converted(each) for each in old.inputs], [converted(each) for each in old.results]
            )
        return convert(old) or old

    apply_once(root, [_behind_casts(each, converted) for each in patterns])
    for op in ops_in(root):
        if retype(op.name):
            with op.location:
                _retype(op, converted)
    drop_casts(root)


def cast(values: Sequence[Value], types: Sequence[ir.Type]) -> list[Value]:
    """A placeholder that presents `values` as `types` until `drop_casts` resolves it."""
    if [value.type for value in values] == list(types):
        return list(values)
    return list(create(CAST, values, types).results)


def change_type(value: Value, new: ir.Type, adapter: str = CAST) -> None:
    """Its users get the old type from an op named `adapter`."""
    old = value.type
    value.set_type(new)
    with after_definition(value):
        stand_in = create(adapter, [value], [old])
    value.replace_all_uses_except(stand_in.result, stand_in)


def drop_casts(root: AnyOp) -> None:
    """Resolves casts that undo other casts, and erases the unused ones."""
    casts = ops_in(root, CAST)
    for op in casts:
        types = [result.type for result in op.results]
        source: ir.Operation | None = op
        while source is not None and [value.type for value in source.operands] != types:
            source = _feeding_cast(source)
        if source is not None:
            for result, original in zip(op.results, source.operands, strict=True):
                result.replace_all_uses_with(original)
    while True:
        unused = [not any(map(is_used, op.results)) for op in casts]
        if not any(unused):
            return
        for op, is_unused in zip(casts, unused, strict=True):
            if is_unused:
                op.erase()
        casts = [op for op, is_unused in zip(casts, unused, strict=True) if not is_unused]


def _feeding_cast(op: ir.Operation) -> ir.Operation | None:
    operands = list(op.operands)
    source = defining_op(operands[0], CAST) if operands else None
    return source if source is not None and list(source.results) == operands else None


def _behind_casts(pattern: Pattern, converted: Callable[[ir.Type], ir.Type]) -> Pattern:
    def rule(op: ir.OpView) -> Rewrite:
        operands = [cast([value], [converted(value.type)])[0] for value in op.operands]
        answer = pattern.rule(op, operands)
        if answer is None or isinstance(answer, InPlace):
            return answer
        values = replacement_values(answer, op, pattern.name)
        # A value of the wrong type is left as it is, for the driver to report.
        return [
            cast([value], [result.type])[0] if value.type == converted(result.type) else value
            for result, value in zip(op.results, values, strict=True)
        ]

    return Pattern(pattern.name, pattern.roots, rule, pattern.benefit)


def _retype(op: ir.Operation, converted: Callable[[ir.Type], ir.Type]) -> None:
    for number, operand in enumerate(op.operands):
        if (new := converted(operand.type)) != operand.type:
            with ir.InsertionPoint(op):
                op.operands[number] = cast([operand], [new])[0]
    for value in values_defined_by(op):
        if (new := converted(value.type)) != value.type:
            change_type(value, new)
    if "function_type" in op.attributes:
        signature = ir.TypeAttr(op.attributes["function_type"]).value
        op.attributes["function_type"] = ir.TypeAttr.get(converted(signature))
