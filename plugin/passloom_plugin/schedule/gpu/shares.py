"""Gives each subgroup an equal share of a sparse nest's rows and entries.

Picture the work as a line, on which each row takes one unit, and one for each entry below it. A
first launch finds the row and the position at which each share begins. Only a row that is longer
than a piece is cut. If its entries are summed, the share in which it ends folds its pieces.
"""

import itertools

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, allocate, create, integer
from passloom_plugin.core.control import bisect, both, branch, when
from passloom_plugin.core.indices import Index
from passloom_plugin.core.traversal import ops_in
from passloom_plugin.dialects.facts import ANNOTATION, keep_as_scheduled
from passloom_plugin.schedule.gpu.grid import Grid, by_counter
from passloom_plugin.schedule.gpu.lockstep import Subgroup
from passloom_plugin.schedule.gpu.nests import Nest, parallel_loop, trips_of
from passloom_plugin.schedule.gpu.pieces import Totals
from passloom_plugin.schedule.gpu.positions import Positions, entry_count, is_narrow
from passloom_plugin.schedule.loops import For

# One subgroup folds all pieces of a row, so the pieces grow rather than pass this many totals.
_MOST_TOTALS = 2**19
_ROW, _POSITION, _FIRST_PIECE = range(3)  # What the table says of the start of a share.


def rows_of(nest: Nest) -> For | None:
    """The dense loop whose iterations follow each other in the first loop that is not dense."""
    entries = _entries(nest)
    parents = (each for each in nest.dense if entries and Positions.of(entries, each, nest.root))
    return next(parents, None)


def _entries(nest: Nest) -> For | None:
    return next(iter([*nest.parallel, *nest.inner][len(nest.dense) :]), None)


class Shares:
    """For a nest that starts with the rows, and has at most one dense loop around the entries."""

    def __init__(self, nest: Nest, grid: Grid, share: int) -> None:
        self._nest, self._grid, self._depth = nest, grid, len(nest.dense)
        self._is_parallel = self._depth < len(nest.parallel)
        self._is_summed = not self._is_parallel and Totals.can_serve(nest)
        walks = [*nest.parallel, *nest.inner][self._depth :]
        self._has_narrow_positions = is_narrow(walks[0].start)
        self._levels: list[Positions] = []
        work = trips_of(nest.root)
        for parent, loop in itertools.pairwise([nest.root, *walks]):
            if (level := Positions.of(loop, parent, nest.root)) is None:
                break
            self._levels.append(level)
            work = ix.add(work, entry_count(loop, nest.root))
        # The more lanes the other loops take, the longer each entry keeps the subgroup busy.
        for_rows = grid.teams(nest, {walks[0].counter: 1})[0]
        size = ix.div(ix.mul(share, for_rows.size), grid.subgroup_size)
        self._count = ix.add(ix.div(work, ix.maximum(size, -(-share // 8))), 1)
        self._columns = trips_of(nest.dense[1]) if self._depth > 1 else 1
        totals = ix.mul(self._count, self._columns) if self._is_summed else 0
        self._shares_in_piece = ix.add(ix.div(totals, _MOST_TOTALS), 1)
        self._table = allocate([3, ix.add(self._count, 1)], ir.IndexType.get())

    def launch(self) -> None:
        search = parallel_loop(ix.add(self._count, 1), self._find_start)
        self._grid.spread(Nest([search], []))
        search.op.erase()
        totals = self._sum_pieces() if self._is_summed else None
        self._grid.launch(self._count, lambda *job: self._run_share(totals, *job))
        if totals:
            totals.free()
        create("memref.dealloc", [self._table])

    def _work_before(self, row: Index, position: Index | None = None) -> Index:
        """On the line, which begins somewhere before the first row."""
        position = self._levels[0].at(row) if position is None else position
        work = ix.add(row, position)
        for level in self._levels[1:]:
            position = level.at(position)
            work = ix.add(work, position)
        return work

    def _find_start(self, share: Value) -> None:
        first, end = self._nest.root.start, self._nest.root.end()
        origin = self._work_before(first)

        def work(row: Index, position: Index | None = None) -> Index:
            return ix.sub(self._work_before(row, position), origin)

        size = ix.add(ix.div(work(end), self._count), 1)
        goal, piece = ix.mul(share, size), ix.mul(size, self._shares_in_piece)
        row = bisect(first, end, lambda at: ix.at_most(work(ix.add(at, 1)), goal))
        start, following = self._levels[0].at(row), ix.add(row, 1)
        whole = ix.values([start, ix.div(share, self._shares_in_piece)])

        def cut() -> Values:
            aim, stop = ix.mul(whole[1], piece), self._levels[0].at(following)
            position = bisect(start, stop, lambda at: ix.at_most(work(row, ix.add(at, 1)), aim))
            return [position, ix.value(ix.div(work(row), piece))]

        is_long = (self._is_parallel or self._is_summed) and both(
            ix.less(row, end), lambda: ix.less(piece, ix.sub(work(following), work(row)))
        )
        found = branch(is_long, [each.type for each in whole], cut, lambda: whole)
        for what, value in zip((_ROW, _POSITION, _FIRST_PIECE), [row, *found], strict=True):
            ix.store(value, self._table, [what, share])

    def _sum_pieces(self) -> Totals:
        count = ix.div(self._count, self._shares_in_piece)
        totals = Totals.of(self._nest.reductions[0], self._columns, count)
        # The one row of a piece needs no lanes, so its entries take all that they can.
        endless = self._grid.subgroup_size * self._grid.grain
        teams = self._grid.teams(self._nest, {self._nest.reductions[0].counter: endless})

        def job(piece: Value, subgroup: Subgroup) -> None:
            before = ix.mul(piece, self._shares_in_piece)
            after = ix.add(before, self._shares_in_piece)

            def run() -> None:
                row = self._read(_ROW, after)
                start = ix.maximum(self._levels[0].at(row), self._read(_POSITION, before))
                stop = self._read(_POSITION, after)
                copy = self._over_rows(row, ix.add(row, 1))
                totals.compute(copy, self._column(copy), piece, start, stop)
                subgroup.run(copy.root, by_counter(copy, teams))

            when(ix.at_most(self._read(_FIRST_PIECE, after), piece), run)

        self._grid.launch(count, job)
        return totals

    def _run_share(self, totals: Totals | None, share: Value, subgroup: Subgroup) -> None:
        ends = share, ix.add(share, 1)
        (first, end), (start, stop) = (
            [self._read(what, each) for each in ends] for what in (_ROW, _POSITION)
        )
        pieces = self._read(_FIRST_PIECE, share), _narrowed(ix.div(share, self._shares_in_piece))
        if self._is_parallel:  # Then the row in which the share ends is its business too.
            end = ix.value(ix.minimum(ix.add(end, 1), self._nest.root.end()))
        terms = ix.add(ix.sub(stop, start), ix.sub(pieces[1], pieces[0]) if totals else 0)
        length = ix.div(terms, ix.maximum(ix.sub(end, first), 1))
        is_continued = ix.less(*pieces)
        original = [*self._nest.parallel, *self._nest.inner][self._depth]
        teams = self._grid.teams(self._nest, {original.counter: length})
        copy = self._over_rows(first, end)
        entries, lanes = [*copy.parallel, *copy.inner][self._depth], by_counter(copy, teams)
        with ir.InsertionPoint(entries.op):
            entries.op.operands[0] = ix.value(ix.maximum(entries.start, start))
            if self._is_parallel:
                entries.op.operands[1] = ix.value(ix.minimum(entries.stop, stop))
        if totals:
            fold = self._add_pieces(copy, totals, is_continued, *pieces)
            lanes[fold.counter] = lanes[entries.counter]
        subgroup.run(copy.root, lanes)

    def _add_pieces(
        self, nest: Nest, totals: Totals, is_continued: Value, first: Value, end: Value
    ) -> For:
        """To the sum of the share's first row, which earlier shares may have begun."""
        entries = nest.reductions[0].op
        own: Values = list(entries.results)
        uses = [[(use.owner, use.operand_number) for use in each.uses] for each in own]

        def fold() -> Values:
            start = ix.select(ix.equal(nest.root.counter, nest.root.start), first, end)
            return totals.fold(own, self._column(nest), start, end)

        with ir.InsertionPoint.after(entries):
            sums = branch(is_continued, entries.results.types, fold, lambda: own)
        for total, readers in zip(sums, uses, strict=True):
            for op, number in readers:
                op.operands[number] = total
        (loop,) = ops_in(sums[0].owner, "scf.for")
        loop.attributes[ANNOTATION] = keep_as_scheduled()[ANNOTATION]  # Few rows have pieces.
        return For(loop)

    def _over_rows(self, first: Index, end: Index) -> Nest:
        bounds, copy = ix.values([first, end]), self._nest.copy()
        copy.root.op.operands[0], copy.root.op.operands[1] = bounds
        return copy

    def _column(self, nest: Nest) -> Index:
        return nest.parallel[1].counter if self._depth > 1 else 0

    def _read(self, what: int, share: Index) -> Value:
        found = ix.load(self._table, [what, share])
        is_small = what == _FIRST_PIECE or (what == _POSITION and self._has_narrow_positions)
        return _narrowed(found) if is_small else found


def _narrowed(index: Index) -> Value:
    """The same number, in a form that shows that it fits 32 bits."""
    return ix.cast(ix.cast(ix.value(index), integer(32)), ir.IndexType.get())
