"""Reports what a conversion should have removed."""

import functools
import re
from collections.abc import Iterable, Mapping
from typing import Any

from mlir import ir

from passloom_plugin.core.building import types_of
from passloom_plugin.core.casts import CAST
from passloom_plugin.core.diagnostics import PassBugError, PassError, describe, remark
from passloom_plugin.core.patterns import Pattern
from passloom_plugin.core.traversal import ops_in, users, values_defined_by
from passloom_plugin.core.type_map import TypeMap

Illegal = str | type[Any] | Iterable[str | type[Any]]
"""Ops and dialects, by name or by class."""


def illegal_names(illegal: Illegal, context: ir.Context) -> set[str]:
    is_list = isinstance(illegal, Iterable) and not isinstance(illegal, str)
    names = set()
    for each in illegal if is_list else [illegal]:
        name = getattr(each, "OPERATION_NAME", None) or getattr(each, "DIALECT_NAMESPACE", each)
        if not (isinstance(name, str) and _exists(name, context)):
            raise PassBugError(None, f"illegal= has {describe(each)}, which is no op or dialect")
        names.add(name)
    return names


def _exists(name: str, context: ir.Context) -> bool:
    if context.allow_unregistered_dialects or context.is_registered_operation(name):
        return True
    try:
        context.get_dialect_descriptor(name)
    except ValueError:
        return False
    return True


def check_ops(root: ir.Operation, illegal: set[str], rules: Mapping[str, list[Pattern]]) -> None:
    for op in ops_in(root)[1:]:
        name = op.name
        if name != CAST and (name in illegal or name.partition(".")[0] in illegal):
            tried = " and ".join(f"'{rule.name}'" for rule in rules.get(name, ()))
            reason = f"{tried} left it, or a rule built it" if tried else "no rule matches it"
            raise PassError(op, f"the illegal op '{name}' remains after the conversion: {reason}")


def check_casts(casts: list[ir.Operation], illegal: set[str], types: TypeMap) -> None:
    """A cast is an error if it is illegal or its old type is of an illegal dialect."""
    remarks = []
    for op in casts:
        sides = [*types_of(op.operands), *op.results.types]
        olds = list(filter(types.changes, sides))
        if CAST in illegal or any(_dialect_of(old) in illegal for old in olds):
            raise PassError(*_explain(op, types))
        if olds:
            remarks.append(op)
    if remarks:
        remark(*_explain(remarks[0], types))


def check_types(root: ir.Operation, illegal: set[str]) -> None:
    """No value or signature may hold a type of an illegal dialect, as a new type might."""
    starts = [f"!{name}." for name in illegal if "." not in name]
    is_illegal = functools.cache(lambda of: any(start in str(of) for start in starts))
    for op in ops_in(root) if starts else ():
        signature = (
            [ir.TypeAttr(op.attributes["function_type"]).value]
            if "function_type" in op.attributes
            else []
        )
        for of in filter(is_illegal, [*types_of(values_defined_by(op)), *signature]):
            raise PassError(op, f"the type {of} of an illegal dialect remains after the conversion")


def _dialect_of(of: ir.Type) -> str:
    """A builtin type such as `complex<f32>` counts for the dialect of its name."""
    return re.split(r"[.<]", str(of).removeprefix("!"), maxsplit=1)[0]


def _explain(cast: ir.Operation, types: TypeMap) -> tuple[ir.Operation, str]:
    """The op that still has an old type, and a message about it."""
    if len(cast.results) == 1 and types.changes(old := cast.result.type):
        cause, verb = users(cast.result)[0], "takes"
    elif len(cast.operands) == 1 and types.changes(old := cast.operands[0].type):
        owner = cast.operands[0].owner
        cause, verb = (owner.owner if isinstance(owner, ir.Block) else owner).operation, "defines"
    else:
        cause = cast
    if cause.name == CAST:
        return cause, "this cast remains after the conversion, as no other undoes it"
    reason = f"no rule has converted '{cause.name}', which {verb} a value of type {old}"
    return cause, f"a cast remains after the conversion: {reason}"
