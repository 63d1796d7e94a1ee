"""Moves on unstructured control flow."""

from collections.abc import Iterator
from functools import partial

from mlir import ir

from passloom.check.reduce.draft import Draft, Edit
from passloom_plugin.core.building import Values, create
from passloom_plugin.core.control_flow import branches
from passloom_plugin.core.traversal import move_here, ops_of


def decide_branches(draft: Draft) -> Iterator[Edit]:
    """Always takes one side of a conditional branch."""
    for op in draft.ops("cf.cond_br"):
        yield from (partial(_always, op, *side) for side in branches(op))


def join_blocks(draft: Draft) -> Iterator[Edit]:
    """Appends a block to the only one that leads to it."""
    for op in draft.ops("cf.br"):
        target = op.successors[0]
        if len(target.predecessors) == 1 and target != op.block:
            yield partial(_join, op, target)


def _always(op: ir.Operation, target: ir.Block, arguments: Values) -> None:
    region = op.block.region
    ir.Operation.create("cf.br", [], arguments, successors=[target], ip=ir.InsertionPoint(op))
    op.erase()
    reached = [region.blocks[0]]
    for block in reached:
        reached += [each for each in dict.fromkeys(block.successors) if each not in reached]
    _erase_blocks([block for block in region.blocks if block not in reached])


def _join(op: ir.Operation, target: ir.Block) -> None:
    for parameter, argument in zip(target.arguments, op.operands, strict=True):
        parameter.replace_all_uses_with(argument)
    with ir.InsertionPoint(op):
        for each in ops_of(target):
            move_here(each)
    op.erase()
    _erase_blocks([target])


def _erase_blocks(blocks: list[ir.Block]) -> None:
    """The bindings can only erase ops, so one takes the blocks with it."""
    holder = create("scf.execute_region", regions=1)
    for block in blocks:
        block.append_to(holder.regions[0])
    holder.erase()
