"""Moves that remove ops and uses. They know no dialect: the verifier rejects what is invalid."""

from collections.abc import Iterator
from functools import partial
from itertools import islice

from mlir import ir

from passloom.check.reduce.draft import (
    Draft,
    Edit,
    all_blocks,
    erase,
    filled,
    replace,
    runs,
    stand_in,
    visible,
)
from passloom.check.reduce.loops import carried_arguments
from passloom_plugin.core.building import CONSTANTS, Value
from passloom_plugin.core.traversal import (
    blocks_of,
    captured_values,
    defining_op,
    inline_block,
    is_used,
    ops_of,
)

_NEARBY = 3  # How many other values to try in the place of one.


def erase_runs(draft: Draft) -> Iterator[Edit]:
    """Erases runs of neighbouring ops, the longest first."""
    found = []
    for block in all_blocks(draft):
        ops = ops_of(block)
        ops = [op for op in ops if not draft.is_entry(op)] if _has_symbols(block) else ops[:-1]
        found += [ops[run.start : run.stop] for run in runs(len(ops))]
    return (partial(erase, run) for run in sorted(found, key=len, reverse=True))


def bypass_ops(draft: Draft) -> Iterator[Edit]:
    """Lets an operand, a nearby value or a constant stand for an op's result."""
    for op in reversed(draft.ops()):
        if len(op.results) == 1 and is_used(op.result):
            of = op.result.type
            operands = [each for each in op.operands if each.type == of]
            for value in dict.fromkeys([*operands, *islice(visible(of, op), _NEARBY)]):
                yield partial(replace, op, [value])
            yield partial(_make_constant, op, 0)
            yield partial(_make_constant, op, 1)


def redirect_uses(draft: Draft) -> Iterator[Edit]:
    """Gives one operand another value, so that whatever computed the old one may go."""
    for op in reversed(draft.ops()):
        for number, operand in enumerate(op.operands):
            if defining_op(operand, *CONSTANTS):
                continue
            others = (value for value in visible(operand.type, op) if value != operand)
            for value in islice(others, _NEARBY):
                yield partial(op.operands.__setitem__, number, value)
            yield partial(_use_one, op, number)


def unwrap_regions(draft: Draft) -> Iterator[Edit]:
    """Runs the body of a loop or a branch once, in the place of the op."""
    for op in draft.ops():
        if "sym_name" not in op.attributes:
            yield from (partial(_unwrap, op, block) for block in blocks_of(op) if ops_of(block))


def lift_bodies(draft: Draft) -> Iterator[Edit]:
    """Empties a loop, and keeps before it what needs none of its values. A nest gets shallower."""
    for op in draft.ops():
        if "sym_name" not in op.attributes and not op.results:
            yield from (partial(_lift, op, block) for block in blocks_of(op) if ops_of(block))


def drop_attributes(draft: Draft) -> Iterator[Edit]:
    """Removes the attributes that belong to a dialect, not to the op."""
    for op in [draft.module.operation, *draft.ops()]:
        names = (name for name in op.attributes if "." in name or name.endswith("_attrs"))
        yield from (partial(op.attributes.__delitem__, name) for name in list(names))


def _has_symbols(block: ir.Block) -> bool:
    return block.owner.operation.name.endswith(".module")


def _make_constant(op: ir.Operation, number: int) -> None:
    replace(op, [filled(op.result.type, number, op)])


def _use_one(op: ir.Operation, number: int) -> None:
    op.operands[number] = filled(op.operands[number].type, 1, op)


def _lift(op: ir.Operation, block: ir.Block) -> None:
    inner, dependent = set[Value](block.arguments), []
    for each in ops_of(block)[:-1]:
        if inner.isdisjoint(captured_values(each)):
            each.move_before(op)
        else:
            inner.update(each.results)
            dependent.append(each)
    erase(dependent)


def _unwrap(op: ir.Operation, block: ir.Block) -> None:
    initial = carried_arguments(op, block)

    def bound(argument: Value) -> Value:
        if not is_used(argument):
            return argument
        return initial.get(argument) or stand_in(argument.type, op)

    arguments = [bound(argument) for argument in block.arguments]
    with ir.InsertionPoint(op):
        yielded = inline_block(block, arguments)
    results = yielded[len(yielded) - len(op.results) :]
    if [value.type for value in results] == [result.type for result in op.results]:
        replace(op, results)
    else:
        erase([op])
