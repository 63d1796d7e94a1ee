"""Loops over several iteration spaces at once, in the order of their coordinates."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values
from passloom_plugin.core.control import (
    Condition,
    all_of,
    any_of,
    as_value,
    both,
    branch,
    for_loop,
    while_loop,
)
from passloom_plugin.core.diagnostics import PassError
from passloom_plugin.core.indices import Index
from passloom_plugin.dialects.facts import SAME_SIZE, Facts, order_free
from passloom_plugin.formats.stored import Cursor, StoredLevel
from passloom_plugin.sparse.iteration.ops import Case
from passloom_plugin.sparse.iteration.search import seek
from passloom_plugin.sparse.iteration.walk import Coordinates, segment_end, walk
from passloom_plugin.sparse.iteration.window import Window, coordinates_in

_NO_COORDINATE = -1  # As an unsigned index, larger than any real one.


class SpaceEntry(NamedTuple):
    """One space at the current coordinate. The cursor means nothing unless it is `present`."""

    cursor: Cursor
    present: Condition = True


Visit = Callable[[Value, list[SpaceEntry], Values], Values]


def merge(
    levels: Sequence[StoredLevel],
    parents: Sequence[SpaceEntry],
    cases: Sequence[Case],
    carried: Values,
    visit: Visit,
    facts: Facts,
    window: Window | None = None,
) -> Values:
    """Calls `visit` in a loop over (at least) the coordinates at which one of `cases` can hold."""
    for level, parent in zip(levels, parents, strict=True):
        if parent.cursor.end is not None and not level.format.shares_positions:
            raise PassError(
                None,
                "cannot co-iterate a level below a non-unique one unless it is a singleton",
            )
    is_same_size = SAME_SIZE in facts or len(set(map(_size, levels))) == 1
    facts = {name: attribute for name, attribute in facts.items() if name != SAME_SIZE}
    levels = [level.under(each.cursor) for level, each in zip(levels, parents, strict=True)]
    stepped = _stepped(levels, cases)
    loop = _Merge(levels, parents, stepped, visit, facts, window, is_same_size)
    # The other levels are looked up, so they do not limit the loop.
    limits = {case & frozenset(stepped) for case in cases}
    if len(stepped) == 1 and frozenset() not in limits and parents[stepped[0]].present is True:
        return loop.along(stepped[0], carried)
    if not all(levels[number].traits.ordered for number in stepped):
        raise PassError(None, "cannot merge a 'nonordered' level: sort it first")
    if frozenset() in limits:
        return loop.over_all_coordinates(cases, carried)
    minimal = _minimal(limits)
    if len(stepped) == len(minimal) == 2:
        return loop.union_of_two(carried)
    return loop.while_entries_remain(minimal, carried)


def _minimal(cases: set[Case]) -> list[list[int]]:
    return sorted(sorted(case) for case in cases if not any(other < case for other in cases))


def _stepped(levels: Sequence[StoredLevel], cases: Sequence[Case]) -> list[int]:
    """A sparse level that can locate is looked up too, if others lead in every case."""
    leaders = [n for n, level in enumerate(levels) if not level.format.defines("locate")]
    if all(case.intersection(leaders) for case in cases):
        return leaders
    return [n for n, level in enumerate(levels) if not level.traits.is_full]


@dataclass(frozen=True)
class _Merge:
    levels: Sequence[StoredLevel]
    parents: Sequence[SpaceEntry]
    stepped: list[int]
    visit: Visit
    facts: Facts
    window: Window | None
    is_same_size: bool

    def along(self, leader: int, carried: Values) -> Values:
        """One sparse level leads and all others are looked up."""
        level = self.levels[leader]

        def body(cursor: Cursor, coordinates: Coordinates, values: Values) -> Values:
            return self._visit(coordinates[level.number], {leader: SpaceEntry(cursor)}, values)

        parent = self.parents[leader].cursor
        return walk(
            [level], parent, [level.number], carried, body, self.facts, self.window, looks_up=True
        )

    def over_all_coordinates(self, cases: Sequence[Case], carried: Values) -> Values:
        """Counts as far as the dense levels go. Beyond them it costs only the entries left."""
        starts, stops = self._ranges()
        counts_all = self.is_same_size or frozenset() in cases
        counted = [each for n, each in enumerate(self.levels) if counts_all or n not in stops]

        def body(coordinate: Value, state: Values) -> Values:
            heads = self._heads(state, stops, always_in_range=[])
            return self._step(coordinate, _at(coordinate, heads), state, stops)

        size = functools.reduce(ix.maximum, dict.fromkeys(map(_size, counted)))
        facts = order_free(self.facts) if starts else self.facts
        bounds = coordinates_in(self.window, size)
        state = for_loop(*bounds, [*starts, *carried], body, attributes=facts)
        if not counts_all and (sparse := {case for case in cases if case.issubset(stops)}):
            state = self._merge_rest(_minimal(sparse), state, stops)
        return state[len(starts) :]

    def union_of_two(self, carried: Values) -> Values:
        """Merges while both levels have entries, which takes fewer tests, then finishes each."""
        starts, stops = self._ranges()
        first, second = self.stepped

        def step(coordinate: Value, present: list[int], state: Values) -> Values:
            return self._step(coordinate, [n in present for n in self.stepped], state, stops)

        def compare(state: Values) -> Values:
            left, right = self._heads(state, stops, self.stepped)
            types = [value.type for value in state]
            return branch(
                ix.equal(left, right),
                types,
                lambda: step(left, [first, second], state),
                lambda: branch(
                    ix.less(left, right),
                    types,
                    lambda: step(left, [first], state),
                    lambda: step(right, [second], state),
                ),
            )

        def run(state: Values, moving: list[int]) -> Values:
            def goes_on(state: Values) -> Condition:
                return all_of([ix.less(state[self.stepped.index(n)], stops[n]) for n in moving])

            def alone(state: Values) -> Values:
                position = state[self.stepped.index(moving[0])]
                return step(self._coordinate(moving[0], position), moving, state)

            body = compare if moving[1:] else alone
            return while_loop(state, goes_on, body, attributes=order_free(self.facts))

        return functools.reduce(run, ([first, second], [first], [second]), [*starts, *carried])[2:]

    def while_entries_remain(self, limits: list[list[int]], carried: Values) -> Values:
        starts, stops = self._ranges()
        return self._merge_rest(limits, [*starts, *carried], stops)[len(starts) :]

    def _merge_rest(
        self, limits: list[list[int]], state: Values, stops: dict[int, Value]
    ) -> Values:
        """Runs as long as all spaces of any one of `limits` have entries left."""

        def goes_on(state: Values) -> Condition:
            positions = dict(zip(self.stepped, state, strict=False))
            return any_of(
                [all_of([ix.less(positions[n], stops[n]) for n in each]) for each in limits]
            )

        def body(state: Values) -> Values:
            in_range = [n for n in self.stepped if all(n in each for each in limits)]
            heads = self._heads(state, stops, in_range)
            head_of: dict[int, Index] = dict(zip(self.stepped, heads, strict=True))
            earliest = (functools.reduce(ix.maximum, (head_of[n] for n in each)) for each in limits)
            coordinate = ix.value(functools.reduce(ix.minimum, earliest))
            behind = {n: ix.less(head_of[n], coordinate) for n in self.stepped if [n] not in limits}
            return branch(
                any_of(list(behind.values())),
                [value.type for value in state],
                lambda: self._catch_up(coordinate, behind, state, stops),
                lambda: self._step(coordinate, _at(coordinate, heads), state, stops),
            )

        return while_loop(state, goes_on, body, attributes=order_free(self.facts))

    def _catch_up(
        self, coordinate: Value, behind: dict[int, Value], state: Values, stops: dict[int, Value]
    ) -> Values:
        """Skips entries that no case can use, so a short row costs little against a long one."""

        def moved(number: int, position: Value) -> Value:
            level, batch = self.levels[number], self.parents[number].cursor.batch
            return branch(
                behind.get(number, False),
                [position.type],
                lambda: [seek(level, batch, ix.add(position, 1), stops[number], coordinate)],
                lambda: [position],
            )[0]

        return [*map(moved, self.stepped, state), *state[len(self.stepped) :]]

    def _ranges(self) -> tuple[Values, dict[int, Value]]:
        """Where each stepped level starts and stops. Under an absent parent it is empty."""
        starts, stops = [], {}
        for number in self.stepped:
            start, stops[number] = self._range(self.levels[number], self.parents[number])
            starts.append(start)
        return starts, stops

    def _range(self, level: StoredLevel, parent: SpaceEntry) -> Values:
        def children() -> Values:
            positions = level.children(parent.cursor)
            if self.window:
                positions = self.window.positions(level, parent.cursor.batch, *positions)
            return ix.values(positions)

        return branch(parent.present, [ir.IndexType.get()] * 2, children, lambda: ix.values([0, 0]))

    def _heads(self, state: Values, stops: dict[int, Value], always_in_range: list[int]) -> Values:
        """The next coordinate of each stepped level."""

        def head(number: int, position: Value) -> Value:
            return branch(
                number in always_in_range or ix.less(position, stops[number]),
                [position.type],
                lambda: [self._coordinate(number, position)],
                lambda: [ix.value(_NO_COORDINATE)],
            )[0]

        return list(map(head, self.stepped, state))

    def _coordinate(self, number: int, position: Value) -> Value:
        return self.levels[number].coordinate(self.parents[number].cursor.batch, position)

    def _step(
        self, coordinate: Value, presence: list[Condition], state: Values, stops: dict[int, Value]
    ) -> Values:
        """Visits `coordinate`, and moves the levels that have it past it."""
        entries, advanced = {}, []
        for number, present, position in zip(self.stepped, presence, state, strict=False):
            after = self._after(number, position, present, stops[number])
            end = None if self.levels[number].traits.unique else after
            cursor = Cursor(self.parents[number].cursor.batch, position, end)
            entries[number] = _entry_at(self.levels[number], cursor, present)
            advanced.append(after)
        return [*advanced, *self._visit(coordinate, entries, state[len(presence) :])]

    def _after(self, number: int, position: Value, present: Condition, stop: Value) -> Value:
        level, batch = self.levels[number], self.parents[number].cursor.batch
        if level.traits.unique:
            step = int(present) if isinstance(present, bool) else ix.cast(present, position.type)
            return ix.value(ix.add(position, step))
        return branch(
            present,
            [position.type],
            lambda: [segment_end([level], batch, position, stop)],
            lambda: [position],
        )[0]

    def _visit(self, coordinate: Value, stepped: dict[int, SpaceEntry], carried: Values) -> Values:
        entries = []
        for number, (level, parent) in enumerate(zip(self.levels, self.parents, strict=True)):
            if number not in self.stepped:
                present = all_of([parent.present, self._reaches(level, coordinate)])
                entries.append(_entry_at(level, level.locate(parent.cursor, coordinate), present))
            else:
                entries.append(stepped[number])
        return self.visit(coordinate, entries, carried)

    def _reaches(self, level: StoredLevel, coordinate: Value) -> Condition:
        """A dense level that is shorter than another space lacks the last coordinates."""
        return self.is_same_size or ix.less(coordinate, level.size)


def _entry_at(level: StoredLevel, slot: Cursor, is_valid: Condition) -> SpaceEntry:
    """A slot may be padding, and may lie elsewhere than its value."""
    if not (level.format.defines("is_entry") or level.format.defines("position")):
        return SpaceEntry(slot, is_valid)
    batch, at, _ = slot
    is_entry = both(as_value(is_valid), lambda: level.is_entry(batch, at))
    (position,) = branch(
        is_entry,
        [ir.IndexType.get()],
        lambda: [ix.value(level.position(batch, at))],
        lambda: [ix.value(0)],
    )
    return SpaceEntry(Cursor(batch, position), is_entry)


def _at(coordinate: Value, heads: Values) -> list[Condition]:
    return [ix.equal(head, coordinate) for head in heads]


def _size(level: StoredLevel) -> Index:
    return level.storage.level_size(level.number)
