"""Copies the tensors that a loop or a function hands on, but has no buffer of its own for.

Bufferization takes each result of an `scf.for` or a call for a buffer that it may overwrite.
"""

from mlir import ir

from passloom_plugin.core.building import Value, Values
from passloom_plugin.core.call_graph import calls_in
from passloom_plugin.core.memrefs import tensor_copy
from passloom_plugin.core.traversal import (
    blocks_of,
    body_of,
    defining_op,
    is_defined_outside,
    ops_in,
    symbol_name,
)

_VIEWS = ("cast", "extract_slice", "collapse_shape", "expand_shape", "reshape")
_BRANCHES = ("scf.if", "scf.execute_region")
_CHOICES = ("arith.select", "func.call")


def copy_unowned_results(root: ir.Operation) -> None:
    callees = set(calls_in(root))
    for op in ops_in(root, "scf.for", "func.func"):
        if op.name == "scf.for":
            _copy_unowned(body_of(op).operations[-1].operation)
        elif symbol_name(op) in callees:
            for exit_ in ops_in(op, "func.return"):
                _copy_unowned(exit_, copies_all=_may_choose_an_argument(op))


def _may_choose_an_argument(function: ir.Operation) -> bool:
    """Bufferization aborts if a result is one argument, and some value may be that or another."""
    entry, *later = blocks_of(function)
    choices = [
        *(result for op in ops_in(function, *_BRANCHES, *_CHOICES) for result in op.results),
        *(argument for block in later for argument in block.arguments),
    ]
    return sum(map(_is_tensor, entry.arguments)) > 1 and any(map(_is_tensor, choices))


def _is_tensor(value: Value) -> bool:
    return isinstance(value.type, ir.RankedTensorType)


def _copy_unowned(terminator: ir.Operation, *, copies_all: bool = False) -> None:
    taken = set[Value]()
    for number, tensor in enumerate(terminator.operands):
        if not _is_tensor(tensor):
            continue
        origins = _origins(tensor)
        # Bufferization means to copy one from outside, but misses it if it has copied that itself.
        is_outer = any(is_defined_outside(each, terminator.block.region) for each in origins)
        if copies_all or is_outer or origins & taken or any(map(_is_borrowed, origins)):
            with ir.InsertionPoint(terminator), terminator.location:
                terminator.operands[number] = tensor_copy(tensor)
        else:
            taken |= origins


def _origins(tensor: Value) -> set[Value]:
    found, pending = set[Value](), [tensor]
    while pending:
        if (value := pending.pop()) not in found:
            found.add(value)
            pending += _viewed_by(value)
    return found


def _viewed_by(tensor: Value) -> Values:
    """An op that writes views nothing: bufferization keeps its result apart from those in use."""
    if (op := defining_op(tensor)) is None:
        return []
    if op.name.removeprefix("tensor.") in _VIEWS:
        return [op.operands[0]]
    if op.name in _BRANCHES:
        number, ends = ir.OpResult(tensor).result_number, (b.operations[-1] for b in blocks_of(op))
        return [end.operands[number] for end in ends if end.operation.name == "scf.yield"]
    if op.name in _CHOICES:
        return list(filter(_is_tensor, op.operands))
    return []


def _is_borrowed(tensor: Value) -> bool:
    if (view := defining_op(tensor, "bufferization.to_tensor")) is None:
        return defining_op(tensor, "arith.constant") is not None
    allocation = defining_op(view.operands[0], "memref.alloc")
    return allocation is None or allocation.block != view.block
