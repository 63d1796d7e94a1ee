"""Gathers a row of dense blocks: one mark and one place in the workspace for each block."""

import math
from collections.abc import Callable
from dataclasses import replace

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values
from passloom_plugin.core.control import for_each
from passloom_plugin.core.indices import Index
from passloom_plugin.sparse.results.appending import Counter, Writing
from passloom_plugin.sparse.results.workspace import Marks, Workspace
from passloom_plugin.sparse.sparsify.expression import Expression
from passloom_plugin.sparse.sparsify.nest import LoopNest, Point
from passloom_plugin.sparse.sparsify.rows import Rows


class BlockRows(Rows):
    """The last two cursors both count blocks."""

    def __init__(self, nest: LoopNest, workers: Index) -> None:
        super().__init__(nest, workers)
        outer, encoding = len(self._plan.result_variables), self._plan.result_encoding
        self._within = self._plan.kernel.output.variables[outer:]
        self._volume = math.prod(each.block for each in self._within)
        size, listed = nest.size(self._last), replace(encoding, levels=encoding.levels[:outer])
        self._marks = Marks(workers, size, listed)
        self._workspace = Workspace(workers, size, listed, self._blank.type, self._volume)

    def prepare_count(self, worker: Index) -> None:
        self._marks.prepare(worker)

    def prepare_fill(self, worker: Index) -> None:
        self._marks.prepare(worker)
        self._workspace.prepare(worker)

    def count(self, result: Counter, worker: Index, point: Point, cursors: Values) -> Values:
        def mark(point: Point, cursor: Value) -> Value:
            return self._marks.count(worker, cursors[-1], point.coordinates[self._last], cursor)

        end = self._each_block(point, cursors[-1], mark)
        return [*cursors[:-2], end, end]

    def fill(self, result: Writing, worker: Index, point: Point, cursors: Values) -> Values:
        start, values = cursors[-1], self._workspace.values[worker]

        def slot(coordinate: Value, at: Index) -> Index:
            return ix.add(ix.mul(coordinate, self._volume), at)

        def term(point: Point, node: Expression, _: Values) -> Values:
            at: Index = point.coordinates[self._last]
            for variable in self._within:
                at = ix.add(ix.mul(at, variable.block), point.coordinates[variable])
            values[at] = self._nest.compute(point, values[at], node)
            return []

        def add(point: Point, cursor: Value) -> Value:
            coordinate = point.coordinates[self._last]

            def clear(at: Value) -> None:
                values[slot(coordinate, at)] = self._blank

            def first_time() -> None:
                self._workspace.add(worker, ix.sub(cursor, start), coordinate)
                for_each(0, self._volume, clear)

            after = self._marks.visit(worker, start, coordinate, cursor, first_time, lambda _: None)
            self._each_term(point, [], term)
            return after

        def take(coordinate: Value, cursors: Values) -> Values:
            def copy(at: Value) -> None:
                result.store_in_block(cursors[-1], self._volume, at, values[slot(coordinate, at)])

            for_each(0, self._volume, copy)
            after = [*cursors[:-1], ix.value(ix.add(cursors[-1], 1))]
            return result.close([*point.coordinates.values(), coordinate], cursors, after)

        count = ix.sub(self._each_block(point, start, add), start)
        return self._workspace.drain(worker, count, cursors, take)

    def _each_block(
        self, point: Point, cursor: Value, visit: Callable[[Point, Value], Value]
    ) -> Value:
        """Runs the loops that choose a block of terms. `visit` moves the cursor."""
        if self._last in point.coordinates:
            return visit(point, cursor)
        return self._nest.loop(
            point, [cursor], lambda at, own: [self._each_block(at, own[0], visit)]
        )[0]
