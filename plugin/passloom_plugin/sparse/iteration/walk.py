"""Loops over the entries of one iteration space."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, integer_attr
from passloom_plugin.core.control import all_of, branch, for_loop, negate, scan_while, while_loop
from passloom_plugin.core.indices import Index
from passloom_plugin.dialects.facts import (
    CONSECUTIVE,
    PARALLEL,
    REDUCE,
    SCATTER,
    SLICE,
    SLICE_HEIGHTS,
    WALKS,
    Facts,
    order_free,
)
from passloom_plugin.formats.stored import Batch, Cursor, StoredLevel
from passloom_plugin.sparse.iteration.window import Window, coordinates_in

Coordinates = dict[int, Value]
"""By level number."""

Visit = Callable[[Cursor, Coordinates, Values], Values]

# Positions in each independent piece of a parallel loop over segments.
_PIECE = 2048


def walk(
    levels: Sequence[StoredLevel],
    parent: Cursor,
    needed: Collection[int],
    carried: Values,
    visit: Visit,
    facts: Facts,
    window: Window | None = None,
    looks_up: bool = False,
) -> Values:
    """Calls `visit` in loops over `levels`, with the coordinates of the `needed` ones.

    It leaves out padding, and the coordinates of the first level that lie outside `window`.
    `looks_up` says that `visit` also reads other sparse levels.
    """
    if parent.end is not None and not levels[0].format.shares_positions:

        def under_one_parent(position: Value, values: Values) -> Values:
            return walk(
                levels, Cursor(parent.batch, position), needed, values, visit, facts, window
            )

        return for_loop(parent.position, parent.end, carried, under_one_parent)

    if window and (levels[0].traits.is_full or not levels[0].traits.ordered):
        needed = {*needed, levels[0].number}
    count = _levels_in_one_loop(levels, needed)
    run, rest = [levels[0].under(parent), *levels[1:count]], levels[count:]

    def descend(cursor: Cursor, above: Coordinates, values: Values) -> Values:
        def visit_below(cursor: Cursor, below: Coordinates, values: Values) -> Values:
            return visit(cursor, above | below, values)

        return walk(rest, cursor, needed, values, visit_below, facts)

    loop = _Loop(run, parent, needed, descend if rest else visit, facts, window)
    # A dense level of ours may have its slots in another order than its coordinates.
    is_order_free = not window and (REDUCE in facts or (PARALLEL in facts and not carried))
    if run[0].traits.is_full and count == 1 and (run[0].format.bits or not is_order_free):
        return loop.over_coordinates(run[0], carried)
    if not (rest or run[-1].traits.unique):
        return loop.over_segments(carried)
    for part in run[0].parts:
        height = 0 if looks_up or window else part.format.slice_height
        known = facts | ({SLICE: integer_attr(height)} if height in SLICE_HEIGHTS else {})
        carried = replace(loop, run=[part, *run[1:]], facts=known).over_positions(carried)
    return carried


def segment_end(levels: Sequence[StoredLevel], batch: Batch, start: Index, stop: Index) -> Value:
    """The end of the run of positions that have the coordinates of `start` at all `levels`."""
    return _end_of_run(levels, batch, start, ix.add(start, 1), stop)


def _end_of_run(
    levels: Sequence[StoredLevel], batch: Batch, model: Index, start: Index, stop: Index
) -> Value:
    wanted = [(level, level.coordinate(batch, model)) for level in levels]
    return scan_while(
        start,
        stop,
        lambda at: all_of([ix.equal(level.coordinate(batch, at), own) for level, own in wanted]),
    )


def _levels_in_one_loop(levels: Sequence[StoredLevel], needed: Collection[int]) -> int:
    """How many leading levels one loop over the positions of the last of them can cover."""
    if levels[0].format.is_batch or not levels[0].format.bits:
        return 1
    # Segments must not run on from one parent into the next, so they need a loop of their own.
    last = levels[-1]
    segmented = None if last.traits.unique else last.storage.encoding.region_start(last.number)
    for count, level in enumerate(levels[1:], start=1):
        if level.format.shares_positions:
            continue  # It shares the positions, so coordinates above it can still be read.
        above_is_needed = any(above.number in needed for above in levels[:count])
        is_listed = level.consecutive and level.format.bits  # Ours need a parent for a coordinate.
        if above_is_needed or not is_listed or level.number == segmented:
            return count
    return len(levels)


@dataclass(frozen=True)
class _Loop:
    run: Sequence[StoredLevel]
    parent: Cursor
    needed: Collection[int]
    visit: Visit
    facts: Facts
    window: Window | None

    def over_coordinates(self, level: StoredLevel, carried: Values) -> Values:
        def body(coordinate: Value, values: Values) -> Values:
            cursor = level.locate(self.parent, coordinate)
            return self.visit(cursor, {level.number: coordinate}, values)

        return for_loop(
            *coordinates_in(self.window, level.size), carried, body, attributes=self.facts
        )

    def over_positions(self, carried: Values) -> Values:
        facts = dict(self.facts)
        if self.window is None and all(level.consecutive for level in self.run):
            facts[CONSECUTIVE] = ir.UnitAttr.get()
        start, stop = self._positions()
        return for_loop(
            start, stop, carried, lambda at, values: self._visit(at, None, values), attributes=facts
        )

    def over_segments(self, carried: Values) -> Values:
        start, stop = self._positions()
        if self.facts.keys().isdisjoint([PARALLEL, SCATTER]) or carried:
            return self._segments_starting_in(start, stop, stop, carried, order_free(self.facts))

        # A counted loop, which threads can share: each piece takes the segments that start in it.
        def piece(begin: Value, _: Values) -> Values:
            end = ix.minimum(ix.add(begin, _PIECE), stop)
            (first,) = branch(
                negate(ix.equal(begin, start)),
                [begin.type],
                lambda: [_end_of_run(self.run, self.parent.batch, ix.sub(begin, 1), begin, end)],
                lambda: [begin],
            )
            in_order = {name: fact for name, fact in self.facts.items() if name == WALKS}
            return self._segments_starting_in(first, end, stop, [], in_order)

        return for_loop(start, stop, [], piece, step=_PIECE, attributes=self.facts)

    def _segments_starting_in(
        self, begin: Index, end: Index, stop: Index, carried: Values, facts: Facts
    ) -> Values:
        def body(state: Values) -> Values:
            position, *values = state
            after = segment_end(self.run, self.parent.batch, position, stop)
            return [after, *self._visit(position, after, values)]

        state = [ix.value(begin), *carried]
        return while_loop(state, lambda state: ix.less(state[0], end), body, attributes=facts)[1:]

    def _positions(self) -> tuple[Index, Index]:
        cursor = self.parent
        for level in self.run:
            start, stop = level.children(cursor)
            if self.window and level is self.run[0]:
                start, stop = self.window.positions(level, cursor.batch, start, stop)
            cursor = Cursor(cursor.batch, start, stop)
        return start, stop

    def _visit(self, slot: Value, end: Value | None, carried: Values) -> Values:
        batch, first, last = self.parent.batch, self.run[0], self.run[-1]
        coordinates = {
            level.number: level.coordinate(batch, slot)
            for level in self.run
            if level.number in self.needed
        }
        conditions = [last.is_entry(batch, slot)]
        if self.window and not first.traits.ordered:
            conditions.append(self.window.holds(coordinates[first.number]))
        return branch(
            all_of(conditions),
            [each.type for each in carried],
            lambda: self.visit(
                Cursor(batch, last.position(batch, slot), end), coordinates, carried
            ),
            (lambda: carried) if carried else list,
        )
