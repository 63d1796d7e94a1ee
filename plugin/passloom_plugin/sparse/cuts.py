"""Divides a range of coordinates into windows that hold equal numbers of a tensor's entries."""

import functools
from dataclasses import replace

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, allocate
from passloom_plugin.core.control import bisect, branch, for_each
from passloom_plugin.core.indices import Index
from passloom_plugin.formats.stored import Cursor, Storage, stored_level
from passloom_plugin.sparse.iteration.window import Window


class Cuts:
    def __init__(self, size: Index, leader: Value | None, count: Index) -> None:
        """The coordinates are those of the first level of `leader`, which must be ordered."""
        self._count = count
        self._edges = allocate([ix.value(ix.add(count, 1))], ir.IndexType.get())
        ix.store(0, self._edges, [0])
        ix.store(size, self._edges, [count])
        for_each(1, count, lambda at: ix.store(self._edge(at, size, leader), self._edges, [at]))

    def window(self, chunk: Index) -> Window:
        return Window(ix.load(self._edges, [chunk]), ix.load(self._edges, [ix.add(chunk, 1)]))

    def _edge(self, chunk: Value, size: Index, leader: Value | None) -> Index:
        """The coordinate at which `chunk` begins."""
        storage = None if leader is None else Storage(leader)
        depth = len(storage.encoding.levels) if storage else 0
        levels = [stored_level(storage, number) for number in range(depth) if storage]
        if not levels or not all(level.consecutive for level in levels):
            return ix.mul(ix.div(size, self._count), chunk)

        def work_before(position: Index) -> Index:
            first_leaf = functools.reduce(
                lambda at, level: level.first_child((), at), levels[1:], position
            )
            return ix.add(position, first_leaf)

        start, stop = levels[0].children(Cursor())
        target = ix.mul(ix.div(work_before(stop), self._count), chunk)
        position = bisect(start, stop, lambda at: ix.less(work_before(at), target))
        return branch(
            ix.less(position, stop),
            [position.type],
            lambda: [replace(levels[0], parent=0).coordinate((), position)],
            lambda: [ix.value(size)],
        )[0]
