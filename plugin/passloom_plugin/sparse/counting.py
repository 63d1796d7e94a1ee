"""Stable sorts of records in linear time. Their results do not depend on the number of threads."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import Value, Values, allocate, create, emit
from passloom_plugin.core.control import for_each, for_loop
from passloom_plugin.core.indices import Index
from passloom_plugin.dialects import facts
from passloom_plugin.dialects.tasks import GRAIN, chunks_for

Take = Callable[[Values], None]
"""Takes a record: some indices, and then one value of any type."""

Share = Callable[[Index, Take], None]
"""Hands over one worker's records. Those of the next worker follow them."""

_FEWEST_BITS, _MOST_BITS = 8, 16


@dataclass(frozen=True)
class Key:
    of: Callable[[Values], Index]
    buckets: Index


@dataclass(frozen=True)
class Team:
    threads: int = 1
    grain: int = GRAIN

    def workers(self, records: Index, key: Key) -> Index:
        """Each has buckets of its own, which its records must outnumber."""
        if self.threads == 1:
            return 1
        most = ix.div(records, ix.mul(ix.maximum(key.buckets, 1), 2))
        return ix.minimum(chunks_for(records, self.grain, self.threads), ix.maximum(most, 1))


ALONE = Team()


@dataclass(frozen=True)
class Table:
    """Records, with one buffer for each of their parts."""

    columns: Values
    count: Index

    @staticmethod
    def allocate(types: Sequence[ir.Type], count: Index) -> "Table":
        return Table([allocate([ix.value(count)], each) for each in types], count)

    def load(self, at: Value) -> Values:
        *indices, values = self.columns
        return [*(ix.load(each, [at]) for each in indices), emit("memref.load", values, at)]

    def store(self, record: Values, at: Value) -> None:
        """A table with fewer columns leaves out the first indices."""
        *indices, value = record[-len(self.columns) :]
        for index, column in zip(indices, self.columns, strict=False):
            ix.store(index, column, [at])
        create("memref.store", [value, self.columns[-1], at])

    def shared_by(self, workers: Index) -> Share:
        def share(worker: Index, take: Take) -> None:
            ends = (ix.mul(self.count, each) for each in (worker, ix.add(worker, 1)))
            start, stop = (ix.div(end, workers) for end in ends)
            for_each(start, stop, lambda at: take(self.load(at)))

        return share


def counting_sort(
    share: Share, workers: Index, key: Key, number: ir.Type, target: Callable[[Value], Table]
) -> tuple[Value, Table]:
    """Gives a buffer that begins with the start of each bucket, and the end of the last.

    `target` gets the number of records, and gives the table for them.
    """
    length = ix.add(key.buckets, 1)
    cursors = allocate([ix.value(ix.mul(length, workers))], number)

    # The last worker's row comes first. It fills bucket b from b + 1, which leaves the end there.
    def row_of(worker: Index) -> Index:
        return ix.mul(ix.sub(ix.sub(workers, 1), worker), length)

    def advance(first: Index, record: Values) -> Value:
        slot = ix.add(first, key.of(record))
        position = ix.load(cursors, [slot])
        ix.store(ix.add(position, 1), cursors, [slot])
        return position

    def tally(worker: Index) -> None:
        row = row_of(worker)
        for_each(row, ix.add(row, length), lambda slot: ix.store(0, cursors, [slot]))
        first = ix.add(row, 1)

        def count(record: Values) -> None:
            advance(first, record)

        share(worker, count)

    def accumulate(slot: Value, worker: Index, before: Values) -> Values:
        at = ix.add(row_of(worker), slot)
        total = ix.add(before[0], ix.load(cursors, [at]))
        ix.store(before[0], cursors, [at])
        return [ix.value(total)]

    def accumulate_bucket(slot: Value, before: Values) -> Values:
        if ix.is_int(workers, 1):
            return accumulate(slot, 0, before)
        return for_loop(0, workers, before, functools.partial(accumulate, slot))

    def place(worker: Index) -> None:
        first = ix.add(row_of(worker), 1)
        share(worker, lambda record: table.store(record, advance(first, record)))

    _on_each(workers, tally)
    table = target(for_loop(1, length, [ix.value(0)], accumulate_bucket)[0])
    _on_each(workers, place)
    return cursors, table


def _on_each(workers: Index, work: Callable[[Index], None]) -> None:
    if ix.is_int(workers, 1):
        work(0)
    else:
        for_each(0, workers, work, facts.workers())


class Digits:
    """Cuts an index of each record into digits, with about as many buckets as there are records."""

    def __init__(self, column: int, size: Index, records: Index) -> None:
        length = _bit_length(ix.sub(ix.maximum(size, 2), 1))
        most = ix.minimum(ix.maximum(_bit_length(records), _FEWEST_BITS), _MOST_BITS)
        is_short = isinstance(length, int) and length <= _FEWEST_BITS
        self.count = 1 if is_short else ix.ceil_div(length, most)
        self._column, self._bits = column, ix.ceil_div(length, self.count)

    def key(self, place: Index) -> Key:
        """The lowest digit has place 0."""
        buckets, shift = ix.shift_left(1, self._bits), ix.mul(self._bits, place)
        mask = ix.value(ix.sub(buckets, 1))

        def digit(record: Values) -> Value:
            return emit("arith.andi", ix.value(ix.shift_right(record[self._column], shift)), mask)

        return Key(digit, buckets)


def _bit_length(number: Index) -> Index:
    return number.bit_length() if isinstance(number, int) else ix.sub(64, emit("math.ctlz", number))


class RadixSort:
    """Records go back and forth between two tables, once for each digit, and end in the first."""

    def __init__(self, indices: Sequence[Digits], types: Sequence[ir.Type]) -> None:
        """The least significant index comes first."""
        self._indices, self._types = indices, types
        self._passes = ix.sub(functools.reduce(ix.add, (each.count for each in indices)), 1)

    def start(self, count: Index) -> Table:
        """The table in which to put the records, sorted by the lowest digit of all."""
        self._home = self._spare = Table.allocate(self._types, count)
        if not ix.is_int(self._passes, 0):
            self._spare = Table.allocate(self._types, count)
        return self._table_before(self._passes)

    def finish(self, team: Team) -> Table:
        def sort(digits: Digits, place: Value, left: Values) -> Values:
            key, later = digits.key(place), ix.value(ix.sub(left[0], 1))
            source, target = self._table_before(left[0]), self._table_before(later)
            workers = team.workers(source.count, key)
            counting_sort(source.shared_by(workers), workers, key, self._types[0], lambda _: target)
            return [later]

        left = [ix.value(self._passes)]
        for number, digits in enumerate(self._indices):
            first = 0 if number else 1
            if not ix.is_int(digits.count, first):
                left = for_loop(first, digits.count, left, functools.partial(sort, digits))
        return self._home

    def _table_before(self, passes: Index) -> Table:
        if isinstance(passes, int):
            return self._spare if passes % 2 else self._home
        is_even = ix.equal(ix.low_bits(passes, 1), 0)
        pairs = zip(self._home.columns, self._spare.columns, strict=True)
        return Table([emit("arith.select", is_even, *pair) for pair in pairs], self._home.count)
