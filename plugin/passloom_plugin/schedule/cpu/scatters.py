"""Lets threads share a loop that scatters: each but the first adds to a result of its own."""

import functools

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import (
    Value,
    allocate,
    create,
    element_type,
    emit,
    is_contiguous,
)
from passloom_plugin.core.control import branch, for_each
from passloom_plugin.core.indices import Index
from passloom_plugin.core.memrefs import strided_view
from passloom_plugin.core.patterns import ERASE, Rewrite, pattern
from passloom_plugin.core.traversal import ancestors, clone, is_defined_outside, ops_in
from passloom_plugin.dialects import combiners, facts
from passloom_plugin.dialects.requests import refusal
from passloom_plugin.dialects.tasks import chunks_for
from passloom_plugin.schedule.cpu.cutting import chunk_bounds, work_of
from passloom_plugin.schedule.cpu.lanes import ACCESSES
from passloom_plugin.schedule.loops import STORES, For, address_of, effect_in

# A private result is cleared and then added up, which this many updates for each element pay for.
# Updates of whole rows run as vectors, and so take more.
_UPDATES_OF_ELEMENTS, _UPDATES_OF_ROWS = 4, 10


@pattern("scf.for")
def privatize_scatter(op: ir.OpView, threads: int, grain: int) -> Rewrite:
    """A worker's share is fixed, and the results are added in order, so timing changes nothing."""
    loop = For(op)
    if facts.SCATTER not in op.attributes or any(map(facts.facts_of, ancestors(op))):
        return None
    is_asked, result = facts.THREADED in op.attributes, _result_of(loop)
    if result is None and is_asked:
        reason = "it scatters, and its result is not one buffer in the default layout"
        raise refusal(op, "the request for threads on this loop", reason)
    if result is None or (loop.has_threaded_loop and not is_asked):
        return None

    copies = _PrivateResults(loop, result, threads, None if is_asked else grain)
    known = facts.workers() | ({facts.THREADED: ir.UnitAttr.get()} if is_asked else {})

    # Both phases are in one loop, and so in one task, which compiles faster than two.
    def run(phase: Value, worker: Value) -> None:
        is_first = ix.equal(phase, 0)
        branch(is_first, [], lambda: copies.scatter(worker), lambda: copies.add_up(worker))

    phases = ix.minimum(copies.workers, 2)
    for_each(0, phases, lambda n: for_each(0, copies.workers, functools.partial(run, n), known))
    create("memref.dealloc", [copies.buffer])
    return ERASE


def _result_of(loop: For) -> Value | None:
    """The one buffer that the loop updates, if a private one can take its place."""
    stores = ops_in(loop.op, "memref.store")
    buffers = {address_of(store)[0] for store in stores}
    if len(buffers) != 1 or loop.initial or loop.step is None or effect_in(loop.op, *ACCESSES):
        return None
    # A guard would compare the index with the size of all private results together.
    if any(facts.is_guarded(store) for store in stores):
        return None
    (buffer,) = buffers
    is_plain = is_contiguous(buffer) and ir.ShapedType(buffer.type).rank > 0
    return buffer if is_plain and is_defined_outside(buffer, loop.op) else None


class _PrivateResults:
    """They lie one below the other, in a buffer with the rank of the result."""

    def __init__(self, loop: For, result: Value, threads: int, grain: int | None) -> None:
        """With no `grain`, every thread gets a share, whatever it costs."""
        self._loop, self._result = loop, result
        self._combiner = ir.StringAttr(loop.op.attributes[facts.SCATTER]).value
        of = ir.ShapedType(result.type)
        self._rows, *others = (
            ix.size_of(result, at) if of.is_dynamic_dim(at) else of.shape[at]
            for at in range(of.rank)
        )
        self._size = functools.reduce(ix.mul, others, self._rows)
        self.workers: Index = threads
        if grain is not None:
            _, work = work_of(loop)
            price = ix.mul(self._size, _UPDATES_OF_ROWS if others else _UPDATES_OF_ELEMENTS)
            paid_for = ix.div(work, ix.maximum(price, 1))
            self.workers = ix.minimum(chunks_for(work, grain, threads), ix.add(paid_for, 1))
        rows = ix.value(ix.mul(ix.sub(self.workers, 1), self._rows))
        self.buffer = allocate([rows, *others], of.element_type)

    def scatter(self, worker: Value) -> list[Value]:
        is_first, before = ix.equal(worker, 0), ix.sub(ix.maximum(worker, 1), 1)
        identity, flat = combiners.identity(self._combiner, self._element), _flat(self.buffer)
        for_each(
            ix.mul(before, self._size),
            ix.mul(worker, self._size),
            lambda at: create("memref.store", [identity, flat, at]),
        )
        result = emit("memref.cast", self._result, to=self.buffer.type)
        own, offset = (
            emit("arith.select", is_first, result, self.buffer),
            ix.mul(before, self._rows),
        )
        share = For(clone(self._loop.op, {}))
        with ir.InsertionPoint(share.op):
            bounds = chunk_bounds(share, *ix.values([worker, ix.add(worker, 1), self.workers]))
        share.op.operands[0], share.op.operands[1] = bounds
        if facts.THREADED in share.op.attributes:
            del share.op.attributes[facts.THREADED]
        for access in ops_in(share.op, *ACCESSES):
            if address_of(access)[0] == self._result:
                at = int(access.name in STORES)
                with ir.InsertionPoint(access):
                    row = ix.value(ix.add(access.operands[at + 1], offset))
                access.operands[at], access.operands[at + 1] = own, row
        return []

    def add_up(self, worker: Value) -> list[Value]:
        """Each worker takes a part of every private result."""
        totals, flat = _flat(self._result), _flat(self.buffer)
        start, stop = (
            ix.div(ix.mul(self._size, each), self.workers) for each in (worker, ix.add(worker, 1))
        )

        def add(copy: Value, at: Value) -> None:
            part = emit("memref.load", flat, ix.value(ix.add(ix.mul(copy, self._size), at)))
            total = emit(self._combiner, emit("memref.load", totals, at), part)
            create("memref.store", [total, totals, at])

        copies = ix.sub(self.workers, 1)
        for_each(0, copies, lambda copy: for_each(start, stop, functools.partial(add, copy)))
        return []

    @property
    def _element(self) -> ir.Type:
        return element_type(self._result)


def _flat(buffer: Value) -> Value:
    of = ir.ShapedType(buffer.type)
    if of.rank == 1:
        return buffer
    size = functools.reduce(ix.mul, list[Index](ix.size_of(buffer, at) for at in range(of.rank)))
    line = ir.MemRefType.get([of.get_dynamic_size()], of.element_type)
    return strided_view(buffer, line, 0, [size], [1])
