"""Sets tensors side by side, or surrounds one with padding."""

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, is_nonzero, is_zero
from passloom_plugin.core.control import for_each, when
from passloom_plugin.core.indices import Index
from passloom_plugin.core.traversal import AnyOp, body_of, clone_block, is_defined_outside, ops_of
from passloom_plugin.formats.encoding import Axis
from passloom_plugin.formats.types import is_sparse
from passloom_plugin.sparse.sorting import Entries, Visit


def concatenated(parts: Sequence[Entries], along: int, result: ir.RankedTensorType) -> Entries:
    first = parts[0]
    *starts, total = itertools.accumulate((each.shape[along] for each in parts), ix.add, initial=0)
    moved = [
        _shifted(part, [start if at == along else 0 for at in range(result.rank)])
        for part, start in zip(parts, starts, strict=True)
    ]

    def each(visit: Visit) -> None:
        for part in moved:
            part.each(visit)

    # Entries that differ only along the joined dimension and in later levels come in order.
    is_sorted = all(part.order == first.order for part in moved) and Axis(along) in first.order
    return Entries(
        each,
        result,
        [*first.shape[:along], total, *first.shape[along + 1 :]],
        first.order[first.order.index(Axis(along)) :] if is_sorted else (),
        any(part.may_repeat for part in parts),
        width=0,
    )


def padded(op: AnyOp, source: Entries) -> Entries:
    """For `tensor.pad`. A sparse result stores the padding where it is not zero."""
    amounts, result = iter(list(op.operands)[1:]), ir.RankedTensorType(op.result.type)
    low, high = (ix.mixed(op, f"static_{side}", amounts) for side in ("low", "high"))
    ends = list(map(ix.add, low, source.shape))
    shape = list(map(ix.add, ends, high))
    inner = replace(_shifted(source, low), tensor=result, shape=shape)
    (filler,) = ops_of(body_of(op))[-1].operands
    keeps_zeros = not is_sparse(result)
    if is_zero(filler) and not keeps_zeros:
        return inner

    def pad(visit: Visit, at: Values) -> None:
        (value,) = clone_block(body_of(op), at)
        when(keeps_zeros or is_nonzero(value), lambda: visit(at, value))

    def each_border(visit: Visit) -> None:
        for at, size in enumerate(shape):
            before, after = list(zip(low, ends, strict=True))[:at], shape[at + 1 :]
            for amount, side in ((low[at], (0, low[at])), (high[at], (ends[at], size))):
                if not ix.is_int(amount, 0):
                    ranges = [*before, side, *((0, each) for each in after)]
                    _each_point(ranges, functools.partial(pad, visit), [])

    def each(visit: Visit) -> None:
        inner.each(visit)
        may_be_blank = not keeps_zeros and is_defined_outside(filler, op)
        when(is_nonzero(filler) if may_be_blank else True, lambda: each_border(visit))

    return replace(inner, each=each, order=(), width=0)


def _each_point(
    ranges: Sequence[tuple[Index, Index]], body: Callable[[Values], None], at: Values
) -> None:
    if len(at) == len(ranges):
        body(at)
    else:
        for_each(*ranges[len(at)], lambda index: _each_point(ranges, body, [*at, index]))


def _shifted(entries: Entries, offsets: Sequence[Index]) -> Entries:
    def each(visit: Visit) -> None:
        def move(at: Values, value: Value) -> None:
            visit(ix.values(list(map(ix.add, at, offsets))), value)

        entries.each(move)

    keeps_blocks = all(x.block == 1 or ix.is_int(offsets[x.dimension], 0) for x in entries.order)
    return replace(entries, each=each, order=entries.order if keeps_blocks else ())
