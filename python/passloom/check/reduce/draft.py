"""A parsed copy of an example, and what the moves that edit it share."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from mlir import ir

from passloom.check import values
from passloom_plugin.core.building import Value, Values, constant, create, emit
from passloom_plugin.core.traversal import (
    attributes_of,
    blocks_of,
    contains,
    is_used,
    ops_in,
    ops_of,
    symbol_name,
    users,
)

T = TypeVar("T")

_SCALARS = ir.IntegerType | ir.IndexType | ir.FloatType | ir.ComplexType


@dataclass
class Draft:
    module: ir.Module
    entry: str | None
    """None if the failure shows before anything is called, as a crash of the pass does."""
    arguments: list[values.Value] | None
    """None asks the checker for new ones."""

    def ops(self, *names: str) -> list[ir.Operation]:
        return ops_in(self.module.operation, *names)[0 if names else 1 :]

    def is_entry(self, op: ir.Operation) -> bool:
        name = None if self.entry is None else self.entry.rpartition("::")[2]
        return "sym_name" in op.attributes and symbol_name(op) == name


Edit = Callable[[], object]
Move = Callable[[Draft], Iterator[Edit]]
"""Lists the ways in which it could change a draft, the boldest first. Only one of them is run."""


class InapplicableError(Exception):
    """An edit has found that it cannot be made."""


def stand_in(of: ir.Type, before: ir.Operation) -> Value:
    """Some value of a type, for use at an op. One that exists saves a line."""
    return next(visible(of, before), None) or filled(of, 0, before)


def visible(of: ir.Type, at: ir.Operation) -> Iterator[Value]:
    """The values of a type that `at` may use, the nearest first."""
    while at.parent is not None and "sym_name" not in at.attributes:
        block = at.block
        ops = ops_of(block)
        earlier: Values = [
            *block.arguments,
            *(r for op in ops[: ops.index(at)] for r in op.results),
        ]
        if (first := block.region.blocks[0]) != block:
            earlier[:0] = first.arguments
        yield from (value for value in reversed(earlier) if value.type == of)
        at = at.parent.operation


def filled(of: ir.Type, number: int, before: ir.Operation) -> Value:
    """A new scalar, vector or dense tensor that holds only `number`."""
    with ir.InsertionPoint(before):
        if isinstance(of, _SCALARS):
            return constant(of, number)
        is_dense = isinstance(of, ir.RankedTensorType) and of.encoding is None
        if not (isinstance(of, ir.VectorType) or is_dense):
            raise InapplicableError
        shaped = ir.ShapedType(of)
        element = shaped.element_type
        if not shaped.has_static_shape or not isinstance(element, _SCALARS):
            raise InapplicableError
        if isinstance(element, ir.ComplexType):
            return emit("tensor.splat", constant(element, number), to=of)
        kind = ir.FloatAttr if isinstance(element, ir.FloatType) else ir.IntegerAttr
        splat = ir.DenseElementsAttr.get_splat(of, kind.get(element, number))
        return emit("arith.constant", to=of, value=splat)


def erase(run: Sequence[ir.Operation]) -> None:
    """Erases neighbouring ops. Whoever else uses their results gets stand-ins."""
    for result in (result for op in run for result in op.results):
        if any(not any(contains(op, user) for op in run) for user in users(result)):
            result.replace_all_uses_with(stand_in(result.type, run[0]))
    for op in reversed(run):
        if any(map(is_used, op.results)):  # By an earlier op, as a graph region allows.
            raise InapplicableError
        op.erase()


def replace(op: ir.Operation, results: Sequence[Value]) -> None:
    if [value.type for value in results] != [result.type for result in op.results]:
        raise InapplicableError
    for old, new in zip(op.results, results, strict=True):
        old.replace_all_uses_with(new)
    op.erase()


def rebuilt(
    op: ir.Operation,
    operands: Sequence[Value],
    types: Sequence[ir.Type],
    regions: Sequence[ir.Region] | None = None,
    **changed: ir.Attribute,
) -> ir.Operation:
    """A new op like `op`, before it, that has taken over the blocks of its `regions`."""
    regions = list(op.regions) if regions is None else regions
    with ir.InsertionPoint(op):
        new = create(op.name, operands, types, regions=len(regions), **attributes_of(op) | changed)
    for source, target in zip(regions, new.regions, strict=True):
        for block in list(source.blocks):
            block.append_to(target)
    return new


def drop_operand(op: ir.Operation, number: int) -> None:
    """For a terminator, which has neither results nor regions."""
    rebuilt(op, without(list(op.operands), number), [])
    op.erase()


def drop_argument(block: ir.Block, number: int, substitute: Callable[[], Value]) -> None:
    if is_used(block.arguments[number]):
        block.arguments[number].replace_all_uses_with(substitute())
    block.erase_argument(number)


def all_blocks(draft: Draft) -> list[ir.Block]:
    return [block for op in ops_in(draft.module.operation) for block in blocks_of(op)]


def without(items: Sequence[T], number: int) -> list[T]:
    return [*items[:number], *items[number + 1 :]]


def runs(count: int) -> Iterator[range]:
    """All of `range(count)`, then its halves, its quarters, and so on down to each item."""
    length = count
    while length:
        yield from (range(max(stop - length, 0), stop) for stop in range(count, 0, -length))
        length = (length + 1) // 2 if length > 1 else 0
