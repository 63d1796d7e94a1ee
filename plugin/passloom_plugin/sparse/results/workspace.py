"""Dense rows in which the terms of a sparse row gather, in any order."""

from collections.abc import Callable

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, integer
from passloom_plugin.core.control import branch, for_loop
from passloom_plugin.core.indices import Index
from passloom_plugin.formats.encoding import Encoding
from passloom_plugin.sparse.results.row_sort import RowSort
from passloom_plugin.sparse.results.scratch import Scratch


class Marks:
    """Which coordinates the current row has.

    A mark is a position in the result, plus one. A worker's rows come in order, so the marks of
    its earlier rows lie before the current one and never need clearing.
    """

    def __init__(self, workers: Index, size: Index, encoding: Encoding) -> None:
        is_narrow = 0 < encoding.position_width <= 32 and not encoding.levels[-1].is_full
        self._marks = Scratch(workers, size, integer(32 if is_narrow else 64))

    def prepare(self, worker: Index) -> None:
        self._marks[worker].clear()

    def count(self, worker: Index, row_start: Value, coordinate: Value, cursor: Value) -> Value:
        """The cursor once the row has `coordinate`. A branch here would often be mispredicted."""
        marks = self._marks[worker]
        mark = ix.cast(ix.value(ix.add(row_start, 1)), marks.element)
        is_new = ix.unequal(marks[coordinate], mark)
        marks[coordinate] = mark
        return ix.value(ix.add(cursor, ix.cast(is_new, cursor.type)))

    def visit(
        self,
        worker: Index,
        row_start: Value,
        coordinate: Value,
        cursor: Value,
        first_time: Callable[[], object],
        again: Callable[[Index], object],
    ) -> Value:
        """Like `count`, but gives a new coordinate the cursor's position, which `again` is told."""
        marks = self._marks[worker]
        mark = marks.index(coordinate)

        def add() -> Values:
            after = ix.value(ix.add(cursor, 1))
            marks[coordinate] = ix.cast(after, marks.element)
            first_time()
            return [after]

        def update() -> Values:
            again(ix.sub(mark, 1))
            return [cursor]

        return branch(ix.at_most(mark, row_start), [cursor.type], add, update)[0]


class Workspace:
    """Holds a row back until it is complete: a value for each coordinate, and a list of them."""

    def __init__(
        self, workers: Index, size: Index, encoding: Encoding, element: ir.Type, block: int = 1
    ) -> None:
        """Each coordinate has `block` values in a row."""
        is_full = encoding.levels[-1].is_full
        self.values = Scratch(workers, ix.mul(size, block), element)
        self._listed = Scratch(
            workers, size, ix.of_width(0 if is_full else encoding.coordinate_width)
        )
        self._order = (
            RowSort(workers, size) if encoding.levels[-1].ordered and not is_full else None
        )

    def prepare(self, worker: Index) -> None:
        if self._order:
            self._order.prepare(worker)

    def add(self, worker: Index, count: Index, coordinate: Value) -> None:
        listed = self._listed[worker]
        listed[count] = ix.cast(coordinate, listed.element)

    def drain(
        self,
        worker: Index,
        count: Index,
        carried: Values,
        take: Callable[[Value, Values], Values],
    ) -> Values:
        """Hands `take` each coordinate, in order if the level is sparse and needs that."""
        listed = self._listed[worker]
        if self._order:
            self._order.sort(listed, count)
        return for_loop(0, count, carried, lambda at, own: take(listed.index(at), own))
