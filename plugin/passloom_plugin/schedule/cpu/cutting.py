"""Cuts the iterations of a loop into chunks of equal work."""

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, emit
from passloom_plugin.core.control import bisect, for_loop
from passloom_plugin.core.indices import Index
from passloom_plugin.dialects.facts import keep_as_scheduled
from passloom_plugin.schedule.cpu.lanes import Lanes
from passloom_plugin.schedule.loops import For
from passloom_plugin.schedule.work import is_even, work_before


def work_of(loop: For) -> tuple[Index, Index]:
    """The estimate's value at the first iteration, and the whole loop's work."""
    first, last = work_before(loop, loop.start), work_before(loop, loop.end())
    return first, ix.sub(ix.maximum(first, last), first)


def chunk_bounds(loop: For, first: Value, end: Value, chunks: Value) -> Values:
    """A search is long enough to be worth a loop of two turns, which compiles it once."""
    if is_even(loop):
        return [_chunk_start(loop, chunk, chunks) for chunk in (first, end)]

    def turn(_: Value, pair: Values) -> Values:
        return [pair[1], _chunk_start(loop, pair[0], chunks)]

    return for_loop(0, 2, [first, end], turn, attributes=keep_as_scheduled())


def _chunk_start(loop: For, chunk: Value, chunks: Value) -> Value:
    """The iteration at which `chunk` begins.

    The result grows with `chunk` whatever the estimate says, so chunks never overlap.
    """
    stride = loop.step or 1
    if (lanes := Lanes.of(loop)) is not None:
        stride *= lanes.width  # A chunk must not cut a register tile in two.
    end = loop.end()
    steps = ix.value(ix.div(ix.add(ix.sub(end, loop.start), stride - 1), stride))

    def iteration(step: Index) -> Value:
        return emit("arith.minsi", ix.value(ix.add(loop.start, ix.mul(step, stride))), end)

    if is_even(loop):
        return iteration(ix.div(ix.mul(steps, chunk), chunks))
    first, work = work_of(loop)
    target = ix.add(first, ix.div(ix.mul(work, chunk), chunks))
    low = ix.select(ix.equal(chunk, chunks), steps, 0)
    high = ix.select(ix.equal(chunk, 0), 0, steps)
    return iteration(
        bisect(low, high, lambda at: ix.less(work_before(loop, iteration(at)), target))
    )
