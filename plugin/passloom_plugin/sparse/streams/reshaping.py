"""Reshapes a sparse tensor by giving each stored entry its new coordinates."""

import functools
from dataclasses import replace

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Values, emit
from passloom_plugin.core.indices import Index
from passloom_plugin.core.traversal import AnyOp
from passloom_plugin.formats.axes import row_major
from passloom_plugin.sparse.sorting import Entries, Visit

RESHAPES = ("tensor.reshape", "tensor.expand_shape", "tensor.collapse_shape")

_Group = tuple[list[int], list[int]]
"""Dimensions of the source and of the result that count the same elements, in row-major order."""


def reshaped(op: AnyOp) -> Entries:
    source, result = Entries.of(op.operands[0]), ir.RankedTensorType(op.result.type)
    groups = _groups(op, source.tensor.rank, result.rank)
    shape = _new_shape(op, source, groups)

    def moved(old: Values) -> Values:
        new: Values = []
        for before, after in groups:
            linear: Index = 0
            for at in before:
                linear = ix.add(ix.mul(linear, source.shape[at]), old[at])
            digits = []
            for at in reversed(after[1:]):
                digits.append(ix.rem(linear, shape[at]))
                linear = ix.div(linear, shape[at])
            new += [ix.value(linear), *reversed(digits)]
        return new

    def each(visit: Visit) -> None:
        source.each(lambda old, value: visit(moved(old), value))

    order = row_major(result.rank) if source.order == row_major(source.tensor.rank) else ()
    return replace(source, each=each, tensor=result, shape=shape, order=order, width=0)


def _groups(op: AnyOp, rank_before: int, rank_after: int) -> list[_Group]:
    if op.operation.name == "tensor.reshape":
        return [(list(range(rank_before)), list(range(rank_after)))]
    lists = [
        [ir.IntegerAttr(each).value for each in ir.ArrayAttr(group)]
        for group in ir.ArrayAttr(op.attributes["reassociation"])
    ]
    if op.operation.name == "tensor.expand_shape":
        return [([at], group) for at, group in enumerate(lists)]
    return [(group, [at]) for at, group in enumerate(lists)]


def _new_shape(op: AnyOp, source: Entries, groups: list[_Group]) -> list[Index]:
    result = ir.RankedTensorType(op.result.type)
    if op.operation.name == "tensor.collapse_shape":
        return [functools.reduce(ix.mul, (source.shape[at] for at in group)) for group, _ in groups]
    if op.operation.name == "tensor.expand_shape":
        return ix.mixed(op, "static_output_shape", iter(list(op.operands)[1:]))
    return [
        ix.cast(emit("tensor.extract", op.operands[1], ix.value(at)), ir.IndexType.get())
        if result.is_dynamic_dim(at)
        else result.shape[at]
        for at in range(result.rank)
    ]
