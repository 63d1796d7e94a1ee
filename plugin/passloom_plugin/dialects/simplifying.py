"""What `canonicalize` and `cse` do to the ops of Python dialects, of which MLIR knows nothing."""

from collections import ChainMap
from collections.abc import Hashable, Iterable
from numbers import Number
from typing import Any

from mlir import ir

from passloom_plugin.core.building import constant, emit
from passloom_plugin.core.effects import effects_of, is_pure
from passloom_plugin.core.patterns import ERASE, Pattern, Rewrite, apply_greedily
from passloom_plugin.core.traversal import attributes_of, is_used, ops_in, ops_of
from passloom_plugin.dialects.declaring.loading import loaded_in


def simplify(root: ir.Operation, *, is_cse: bool) -> bool:
    """Drops and merges pure ops, and folds unless this is for `cse`. Says if anything changed."""
    classes = {
        name: member
        for dialect in loaded_in(root.context).values()
        for name, member in dialect.members.items()
        if name[0] not in "!#"
    }
    if not ops_in(root, *classes):
        return False
    with root.context, root.location:
        changed = not is_cse and _fold(root, classes)
        # `cse` merges the others here too, or a chain of both kinds would take a round for each op.
        changed |= _merge(root, ChainMap(), None if is_cse else classes)
        return _drop(root, classes) or changed


def _fold(root: ir.Operation, classes: dict[str, Any]) -> bool:
    folded = []

    def fold(op: Any) -> Rewrite:
        answer = op.fold()
        if answer is not None:
            folded.append(True)
        if isinstance(answer, list | tuple) and len(answer) == len(op.results):
            return list(map(_as_value, answer, op.results))
        return _as_value(answer, op.results[0]) if len(op.results) == 1 else answer  # type: ignore[no-any-return]

    patterns = [
        Pattern(f"{cls.__name__}.fold", (name,), fold, declared=cls.fold)
        for name, cls in classes.items()
        if hasattr(cls, "fold")
    ]
    if patterns:
        dead = Pattern("drop", tuple(classes), lambda op: ERASE if _is_dead(op) else None, 2)
        apply_greedily(root, [dead, *patterns])
    return bool(folded)


def _as_value(answer: Any, result: ir.Value[Any]) -> Any:
    if isinstance(answer, ir.Attribute):
        return emit("arith.constant", to=result.type, value=answer)
    if not isinstance(answer, Number):
        return answer
    if isinstance(result.type, ir.IntegerType | ir.IndexType) and answer == int(answer):  # type: ignore[call-overload]
        half = 1 << getattr(result.type, "width", 64) - 1
        wrapped = (int(answer) + half) % (2 * half) - half  # type: ignore[call-overload]
        return _as_value(ir.Attribute.parse(f"{wrapped} : {result.type}"), result)
    if not isinstance(result.type, ir.FloatType):
        raise TypeError(f"{answer!r} is no constant of the type {result.type}")
    return constant(result.type, float(answer))  # type: ignore[arg-type]


def _is_dead(op: ir.Operation | ir.OpView) -> bool:
    is_unused = not any(map(is_used, op.results)) and "sym_name" not in op.attributes
    return is_unused and effects_of(op).only_reads


def _drop(root: ir.Operation, names: Iterable[str]) -> bool:
    """Last to first, so that an op dies before its operands are looked at."""
    declared, dropped = set(names), False
    for op in reversed(ops_in(root)[1:]):
        if (op.name in declared or (dropped and len(op.results))) and _is_dead(op):
            op.erase()
            dropped = True
    return dropped


def _merge(
    parent: ir.Operation, outer: ChainMap[Hashable, ir.Operation], only: dict[str, Any] | None
) -> bool:
    """An op gives way to an equal one before it: in its block, or in one that surely ran."""
    merged = False
    for region in parent.regions:
        entry = ChainMap[Hashable, ir.Operation]() if "sym_name" in parent.attributes else outer
        for number, block in enumerate(region.blocks):
            earlier = entry.new_child()
            entry = entry if number else earlier
            for op in ops_of(block):
                if len(op.regions):
                    merged |= _merge(op, earlier, only)
                elif (only is None or op.name in only) and len(op.results) and is_pure(op):
                    merged |= _give_way(op, earlier.setdefault(_key(op), op))
    return merged


def _key(op: ir.Operation) -> Hashable:
    types = tuple(result.type for result in op.results)
    return op.name, tuple(op.operands), types, frozenset(attributes_of(op).items())


def _give_way(op: ir.Operation, first: ir.Operation) -> bool:
    if first is op:
        return False
    for old, new in zip(op.results, first.results, strict=True):
        old.replace_all_uses_with(new)
    op.erase()
    return True
