"""Type conversion, from one type to any number, which the bindings lack.

Each op in turn is rewritten by a rule, or retyped if it merely passes values along, behind
temporary casts. Then casts that undo each other are dropped. Any other op keeps its types.
"""

import functools
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from dataclasses import replace

from mlir import ir

from passloom_plugin.core.building import Value
from passloom_plugin.core.casts import drop_casts
from passloom_plugin.core.diagnostics import PassBugError, PassError
from passloom_plugin.core.legality import (
    Illegal,
    check_casts,
    check_ops,
    check_types,
    illegal_names,
)
from passloom_plugin.core.patterns import (
    MODIFIED,
    InPlace,
    Pattern,
    Rewrite,
    apply_to_op,
    by_root,
)
from passloom_plugin.core.retyping import Retyper, move_blocks
from passloom_plugin.core.traversal import AnyOp, ancestors, inline_block
from passloom_plugin.core.type_map import Converted, TypeCallback, TypeMap

_running: ContextVar["_Conversion"] = ContextVar("passloom_conversion")


def forwards_values(name: str) -> bool:
    """Whether ops of this name pass their operands along without looking at the type."""
    return name == "arith.select" or name.startswith(("func.", "scf.", "cf."))


def convert_types(
    root: AnyOp,
    convert: TypeCallback,
    patterns: Iterable[Pattern] = (),
    *,
    illegal: Illegal = (),
    retype: Callable[[str], bool] = forwards_values,
) -> None:
    """Replaces each type for which `convert` gives another, or a list of others.

    A rule is called as `rule(op, operands)`, with converted operands, and returns converted
    results. A value whose type has become a list is a list of values in both. `illegal` names the
    ops and dialects that must be gone, and `retype` the ops that need no rule.
    """
    root = root.operation
    with root.context, root.location:
        types, rules = TypeMap(convert), by_root(patterns, root.context)
        names = illegal_names(illegal, root.context)
        _Conversion(root, types, rules, retype).run()
        casts = drop_casts(root)
        if casts and rules:
            # A rule may have built a loop or a call with the old types.
            _Conversion(root, types.without_new_types(), {}, retype).run()
            casts = drop_casts(root)
        if names:
            check_ops(root, names, rules)
            check_casts(casts, names, types)
            check_types(root, names)


def inline_converted(
    block: ir.Block, arguments: Iterable[Value | Iterable[Value]]
) -> list[Converted]:
    """In a rule, moves the ops of `block` to the insertion point, but for its terminator.

    The converted `arguments` stand for the block's. Returns the terminator's, converted.
    """
    conversion = _running_conversion("inline_converted")
    if len(block.region.blocks) > 1:
        raise PassBugError(None, "inline_converted got one of several blocks: use move_converted")
    olds = conversion.types.to_old(
        arguments, block.arguments.types, "inline_converted got", "argument"
    )
    yielded = inline_block(block, olds)
    if conversion.retypes(block.operations[0].operation.name):
        return list(yielded)
    return list(map(conversion.types.to_new, yielded))


def move_converted(source: ir.Region, target: ir.Region) -> None:
    """In a rule, converts the arguments of the blocks of `source`, and moves those to `target`."""
    conversion = _running_conversion("move_converted")
    if len(target.blocks):
        raise PassBugError(None, "move_converted needs an empty region: use inline_converted")
    for block in source.blocks:
        conversion.retyper.convert_arguments(block)
    move_blocks(source, target)


def _running_conversion(caller: str) -> "_Conversion":
    if conversion := _running.get(None):
        return conversion
    raise PassBugError(None, f"only a rule of convert_types can call {caller}")


class _Conversion:
    """One walk. MLIR's own would skip unreachable blocks."""

    def __init__(
        self,
        root: ir.Operation,
        types: TypeMap,
        rules: Mapping[str, list[Pattern]],
        retypes: Callable[[str], bool],
    ) -> None:
        self.types, self.retypes, self.retyper = types, retypes, Retyper(types, root)
        self._root = root
        self._rules = {name: list(map(self._behind_casts, each)) for name, each in rules.items()}

    def run(self) -> None:
        token = _running.set(self)
        try:
            for op in self._ops():
                name = op.name
                rules = self._rules.get(name, []) if op != self._root else []
                answer = apply_to_op(op, rules) if rules else None
                if (answer is None or answer is MODIFIED) and self.retypes(name):
                    with op.location:
                        self.retyper.retype(op)
        finally:
            _running.reset(token)

    def _ops(self) -> list[ir.Operation]:
        """Children come first, so replacing an op frees none that is yet to come."""
        found: list[ir.Operation] = []
        other_branches: list[ir.Operation] = []
        advance = ir.WalkResult.ADVANCE
        matters = functools.cache(lambda name: name in self._rules or self.retypes(name))

        def visit(op: ir.Operation) -> ir.WalkResult:
            if matters(op.name):
                found.append(op)
            elif len(op.successors):
                other_branches.append(op)
            return advance

        self._root.walk(visit, ir.WalkOrder.POST_ORDER)
        for op in other_branches:
            self._check_branch(op)
        return found

    def _check_branch(self, op: ir.Operation) -> None:
        """No cast can stand between a branch and the arguments of its target."""
        if self.retypes(next(ancestors(op)).name):
            olds = (of for block in op.successors for of in block.arguments.types)
            with op.location:
                old = next(filter(self.types.changes, olds), None)
            if old is not None:
                raise PassError(op, f"'{op.name}' needs a rule: it passes a value of type {old}")

    def _behind_casts(self, pattern: Pattern) -> Pattern:
        def rule(op: ir.OpView) -> Rewrite:
            answer = pattern.rule(op, list(map(self.types.to_new, op.operands)))
            if answer is None or isinstance(answer, InPlace):
                return answer
            culprit = f"pattern '{pattern.name}' returned"
            return self.types.to_old(answer, op.results.types, culprit, "result")

        return replace(pattern, rule=rule)
