"""Divides a sparse result among threads, by ranges of its first coordinate."""

from collections.abc import Callable

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import (
    Value,
    Values,
    allocate,
    constant,
    emit,
    integer,
    integer_attr,
)
from passloom_plugin.core.control import for_each, for_loop, when, while_loop
from passloom_plugin.core.indices import Index
from passloom_plugin.dialects import facts
from passloom_plugin.sparse.cuts import Cuts
from passloom_plugin.sparse.iteration.window import Window

Job = Callable[[Index, Window | None, Values], Values]
"""Takes a worker's number, a chunk and the cursors before it. Gives the cursors after it."""

Preparation = Callable[[Index], None]
"""What a worker does before its first chunk."""

Move = Callable[[Window, Value, Value, Value], None]
"""Takes a chunk, where its entries begin, where they should begin, and their number."""

_ADD = 1  # The kind of memref.atomic_rmw.


class OneChunk:
    """All of the result, on the calling thread."""

    workers: Index = 1

    def __init__(self, cursor_count: int) -> None:
        self._zeros = ix.values([0] * cursor_count)

    def count(self, prepare: Preparation, job: Job) -> Values:
        """The cursors after the last chunk."""
        prepare(0)
        return job(0, None, self._zeros)

    def fill(self, prepare: Preparation, job: Job) -> None:
        """Runs each chunk from the cursors that `count` found for it."""
        prepare(0)
        job(0, None, self._zeros)

    def fill_and_pack(self, job: Job, move: Move) -> Values:
        """For when `count` gave only bounds: closes the gaps that the chunks leave."""
        return job(0, None, self._zeros)


class Chunks(OneChunk):
    """Each worker has its own workspace, and claims chunks until none is left."""

    def __init__(
        self,
        cursor_count: int,
        size: Index,
        leader: Value | None,
        count: Value,
        threads: int,
        known: facts.Facts,
    ) -> None:
        """The chunks divide `size` coordinates so that they share the entries of `leader`."""
        super().__init__(cursor_count)
        self._facts = facts.workers() | known
        self._count, self.workers = count, ix.minimum(count, threads)
        self._starts = allocate([count, cursor_count], ir.IndexType.get())
        self._window = Cuts(size, leader, count).window

    def count(self, prepare: Preparation, job: Job) -> Values:
        def count_chunk(worker: Value, chunk: Value, before: Values) -> Values:
            after = job(worker, self._window(chunk), before)
            self._store_cursors(chunk, list(map(ix.sub, after, before)))
            return after

        def accumulate(chunk: Value, totals: Values) -> Values:
            counts = self._cursors(chunk)
            self._store_cursors(chunk, list(totals))
            return ix.values(list(map(ix.add, totals, counts)))

        self._share(prepare, self._zeros, count_chunk)
        return for_loop(0, self._count, self._zeros, accumulate)

    def fill(self, prepare: Preparation, job: Job) -> None:
        def fill_chunk(worker: Value, chunk: Value, _: Values) -> Values:
            job(worker, self._window(chunk), self._cursors(chunk))
            return []

        self._share(prepare, [], fill_chunk)

    def fill_and_pack(self, job: Job, move: Move) -> Values:
        ends = allocate([self._count], ir.IndexType.get())

        def fill_chunk(worker: Value, chunk: Value, _: Values) -> Values:
            ix.store(job(worker, self._window(chunk), self._cursors(chunk))[0], ends, [chunk])
            return []

        def pack(chunk: Value, packed: Values) -> Values:
            (start,) = self._cursors(chunk)
            count = ix.value(ix.sub(ix.load(ends, [chunk]), start))
            when(
                ix.less(packed[0], start),
                lambda: move(self._window(chunk), start, packed[0], count),
            )
            return [ix.value(ix.add(packed[0], count))]

        self._share(lambda _: None, [], fill_chunk)
        return for_loop(0, self._count, self._zeros, pack)

    def _share(
        self, prepare: Preparation, carried: Values, run: Callable[[Value, Value, Values], Values]
    ) -> None:
        claimed = allocate([1], integer(64))
        ix.store(0, claimed, [0])

        def claim() -> Value:
            one, kind = constant(integer(64), 1), integer_attr(_ADD)
            chunk = emit("memref.atomic_rmw", one, claimed, ix.value(0), to=one.type, kind=kind)
            return ix.cast(chunk, ir.IndexType.get())

        def work(worker: Value) -> None:
            def step(state: Values) -> Values:
                after = run(worker, state[0], state[1:])
                return [claim(), *after]

            prepare(worker)
            while_loop([claim(), *carried], lambda state: ix.less(state[0], self._count), step)

        for_each(0, self.workers, work, self._facts)

    def _cursors(self, chunk: Index) -> Values:
        return [ix.load(self._starts, [chunk, number]) for number in range(len(self._zeros))]

    def _store_cursors(self, chunk: Value, cursors: list[Index]) -> None:
        for number, cursor in enumerate(cursors):
            ix.store(cursor, self._starts, [chunk, number])
