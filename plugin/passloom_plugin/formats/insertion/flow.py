"""Follows a sparse tensor from one insertion to the next, as these share its buffers."""

from collections.abc import Callable, Iterable, Iterator

from mlir import ir

from passloom_plugin.core.building import Value, Values
from passloom_plugin.core.control_flow import receivers
from passloom_plugin.core.traversal import (
    ancestors,
    defining_op,
    is_public,
    ops_in,
    values_defined_by,
)
from passloom_plugin.formats.types import is_sparse

LOAD = "sparse_tensor.load"
_INSERTIONS = ("tensor.insert", "sparse_tensor.compress")
_RENAMINGS = ("sparse_tensor.reinterpret_map", "tensor.cast")
_MEASURES = ("tensor.dim", "sparse_tensor.lvl", "sparse_tensor.expand")
_CHOICES = ("scf.if", "scf.index_switch")

Use = tuple[ir.Operation, int]
"""An op, and the number of one of its operands."""


def insertions_in(root: ir.Operation) -> list[ir.Operation]:
    return [op for op in ops_in(root, *_INSERTIONS) if is_sparse(op.result.type)]


def will_grow(tensor: Value) -> bool:
    return any(op.name in _INSERTIONS for op, _ in _uses_from([tensor]))


def reads_after_insertion(root: ir.Operation) -> list[Use]:
    """The uses that need a finished tensor. Across a call, only its `load` says so."""

    def is_read(op: ir.Operation, number: int) -> bool:
        if op.name == "func.return":
            return is_public(next(ancestors(op)))
        return op.name == LOAD or not (op.name == "func.call" or _shares_buffers(op, number))

    inserted = (op.result for op in insertions_in(root))
    uses = _uses_from(inserted, until=is_read)
    return [use for use in uses if is_read(*use)]


def uses_needing_a_copy(root: ir.Operation) -> list[Use]:
    """The uses after which two tensors would share the buffers that an insertion changes."""
    values = (each for op in ops_in(root) for each in values_defined_by(op))
    return [
        use
        for tensor in values
        if is_sparse(tensor.type) and not defining_op(tensor, *_RENAMINGS)
        for use in _uses(tensor)
        if _shares_buffers(*use) and not _is_last(tensor, *use) and will_grow(tensor)
    ]


def _is_last(value: Value, op: ir.Operation, number: int) -> bool:
    """Whether nothing can use `value` once `op` has begun to."""
    home = value.owner if isinstance(value.owner, ir.Block) else value.owner.operation.block
    others = (each for each, at in _uses(value) if (each, at) != (op, number))
    holders = {each for other in others for each in (other, *ancestors(other))[:-1]}
    if op in holders:
        return False
    while not any(each.parent == op.parent and _may_follow(each, op) for each in holders):
        if op.block == home:
            return True
        op = next(ancestors(op))
        if op.name not in _CHOICES:  # It may run its body again.
            break
    return False


def _may_follow(op: ir.Operation, sibling: ir.Operation) -> bool:
    if op.block == sibling.block:
        return sibling.is_before_in_block(op)
    return op.block.region == sibling.block.region


def _uses_from(
    sources: Iterable[Value], until: Callable[[ir.Operation, int], bool] = lambda *_: False
) -> list[Use]:
    """The uses of `sources`, and of the values that they become without a copy."""
    pending = list(sources)
    seen, found = set(pending), []
    while pending:
        for use in _uses(pending.pop()):
            found.append(use)
            new = [] if until(*use) else [each for each in _aliases(*use) if each not in seen]
            seen.update(new)
            pending += new
    return found


def _shares_buffers(op: ir.Operation, number: int) -> bool:
    return op.name in _INSERTIONS or bool(_aliases(op, number))


def _aliases(op: ir.Operation, number: int) -> Values:
    if op.name.startswith(("scf.", "cf.")):
        return receivers(op, number) or []
    return list(op.results) if op.name in (LOAD, "arith.select") else []


def _uses(value: Value) -> Iterator[Use]:
    """Those that depend on its entries, under any of its names."""
    for use in value.uses:
        op = use.owner.operation
        if op.name in _RENAMINGS and is_sparse(op.result.type):
            yield from _uses(op.result)
        elif op.name not in _MEASURES:
            yield op, use.operand_number
