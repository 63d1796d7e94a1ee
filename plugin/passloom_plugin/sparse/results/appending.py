"""Appends entries, in storage order, to a tensor of any format.

The loops carry one cursor for each positions buffer: the number of entries that its levels have so
far. A last level that is dense gets one too, so the last cursor always counts the values given.
"""

import functools
from collections.abc import Callable, Sequence

from mlir import ir

from passloom_plugin.core import indices as ix
from passloom_plugin.core.building import (
    Value,
    Values,
    allocate,
    create,
    emit,
)
from passloom_plugin.core.control import Condition, for_each, when
from passloom_plugin.core.indices import Index
from passloom_plugin.dialects.facts import keep_as_scheduled
from passloom_plugin.formats.assembly import assemble, buffers_of, require_width
from passloom_plugin.formats.layout import FieldKind, layout_of
from passloom_plugin.formats.types import encoding_of
from passloom_plugin.sparse.iteration.window import Window
from passloom_plugin.sparse.results.buffers import clear, fill_gaps, move_down, subtract

Update = Callable[[Value], Value]
"""Gives an entry's new value from its value so far."""


class Counter:
    """Moves the cursors and writes nothing, which gives the size of the result."""

    def __init__(self, tensor: ir.Type, sizes: Sequence[Index]) -> None:
        """`sizes` are those of the levels."""
        encoding = encoding_of(tensor)
        assert encoding is not None
        self._tensor, self._encoding, self._sizes = tensor, encoding, list(sizes)
        self._regions = encoding.regions
        self.cursor_count = len(self._regions) + encoding.levels[-1].is_full

    def append(self, coordinates: Values, cursors: Values, value: Value | None) -> Values:
        return [*cursors[:-1], ix.value(ix.add(cursors[-1], 1))]

    def close(self, coordinates: Values, before: Values, after: Values) -> Values:
        """Ends the subtree under `coordinates`. A sparse level stores it unless it is empty."""
        cursors = list(after)
        for number, region in enumerate(self._regions):
            if region.stop == len(coordinates):
                grew = ix.cast(ix.unequal(before[-1], after[-1]), ir.IndexType.get())
                cursors[number] = ix.value(ix.add(after[number], grew))
        return cursors

    def require_widths(self, totals: Values) -> None:
        for region, total in zip(self._regions, totals, strict=False):
            require_width(total, self._encoding.position_width, "positions")
            for level in region:
                largest = ix.sub(ix.maximum(self._sizes[level], 1), 1)
                require_width(largest, self._encoding.coordinate_width, "coordinates")

    def _position(self, coordinates: Sequence[Index], cursors: Sequence[Index]) -> Index:
        """Where the entry that is being built lies, at the last level of `coordinates`."""
        position: Index = 0
        for level, coordinate in enumerate(coordinates):
            position = self._below(level, position, coordinate, cursors)
        return position

    def _extent(self, depth: int, totals: Values) -> Index:
        """How many positions the first `depth` levels have."""
        extent: Index = 1
        for level in range(depth):
            extent = self._below(level, extent, 0, totals)
        return extent

    def _below(
        self, level: int, parent: Index, coordinate: Index, cursors: Sequence[Index]
    ) -> Index:
        for region, cursor in zip(self._regions, cursors, strict=False):
            if level in region:
                return cursor
        return ix.add(ix.mul(parent, self._sizes[level]), coordinate)


class Writing(Counter):
    """Stores the values too."""

    _values: Value

    def append(self, coordinates: Values, cursors: Values, value: Value | None) -> Values:
        assert value is not None
        position = ix.value(self._position(coordinates, cursors))
        create("memref.store", [value, self._values, position])
        return super().append(coordinates, cursors, value)

    def store_in_block(self, block: Value, volume: int, at: Index, value: Value) -> None:
        """Where all levels below the last sparse one are dense. `close` then adds the block."""
        position = ix.value(ix.add(ix.mul(block, volume), at))
        create("memref.store", [value, self._values, position])

    def update(self, position: Index, update: Update) -> None:
        at = ix.value(position)
        create("memref.store", [update(emit("memref.load", self._values, at)), self._values, at])


class ValueWriter(Writing):
    """For a result that shares the positions and coordinates of `model`."""

    def __init__(self, model: Value, tensor: ir.Type, sizes: Sequence[Index]) -> None:
        super().__init__(tensor, sizes)
        *self._pattern, values = buffers_of(model)
        self._values = allocate([ix.size_of(values, 0)], ir.ShapedType(tensor).element_type)

    def finish(self) -> Value:
        return assemble(self._tensor, ix.values(self._sizes), [*self._pattern, self._values])


class Writer(Writing):
    """Writes a result whose cursors will not pass `totals`. Threads may write different parts."""

    def __init__(
        self, tensor: ir.Type, sizes: Sequence[Index], totals: Values, visits_every_row: bool
    ) -> None:
        """With `visits_every_row`, each coordinate of the leading dense levels will be closed."""
        super().__init__(tensor, sizes)
        self._layout = layout_of(self._encoding)
        self._visits_every_row = visits_every_row
        self._buffers = [
            allocate([ix.value(length)], self._element(field.width))
            for field, length in zip(self._layout.fields, self._lengths(totals), strict=True)
        ]
        self._values = self._buffers[-1]
        for region in self._regions:
            ix.store(0, self._positions(region), [0])
            if self._has_gaps(region):
                clear(self._positions(region))
        if self._encoding.levels[-1].is_full:
            clear(self._values)

    def append(self, coordinates: Values, cursors: Values, value: Value | None) -> Values:
        self._store_coordinates(coordinates, cursors)
        return super().append(coordinates, cursors, value)

    def close(self, coordinates: Values, before: Values, after: Values) -> Values:
        def store() -> None:
            self._store_coordinates(coordinates, after)
            for number, region in enumerate(self._regions):
                if region.start == len(coordinates):
                    parent = self._position(coordinates, after)
                    self._store_positions(region, parent, before[number], after[number])

        depth = len(coordinates)
        if any(depth in (region.start, region.stop) for region in self._regions):
            is_row = self._visits_every_row and depth == self._regions[0].start
            is_stored: Condition = is_row or ix.unequal(before[-1], after[-1])
            when(is_stored, store)
        return super().close(coordinates, before, after)

    def move(self, rows: Window, source: Value, target: Value, count: Value) -> None:
        """Moves the entries of some rows towards the front. For a format with one cursor."""
        (region,) = self._regions
        for field, buffer in zip(self._layout.fields, self._buffers, strict=True):
            if field.kind is not FieldKind.POSITIONS:
                stride = max(len(field.levels), 1)
                move_down(buffer, *(ix.mul(each, stride) for each in (source, target, count)))
        if region.start > 0:
            parents = functools.reduce(ix.mul, self._sizes[1 : region.start], 1)
            first, stop = (ix.add(ix.mul(row, parents), 1) for row in rows)
            subtract(self._positions(region), first, stop, ix.sub(source, target))

    def map_coordinates(
        self, level: int, totals: Values, is_needed: Value, new: Callable[[Value], Value]
    ) -> None:
        buffer = self._buffer(FieldKind.COORDINATES, level)
        levels = self._layout.coordinates(level).levels

        def step(position: Value) -> None:
            at = ix.add(ix.mul(position, len(levels)), level - levels.start)
            ix.store(new(ix.load(buffer, [at])), buffer, [at])

        count = ix.select(is_needed, self._extent(level + 1, totals), 0)
        for_each(0, count, step, keep_as_scheduled())

    def finish(self, totals: Values) -> Value:
        for region, total in zip(self._regions, totals, strict=False):
            if region.start == 0:
                self._store_positions(region, 0, 0, total)
            elif self._has_gaps(region) and not self._is_loose(region):
                fill_gaps(self._positions(region))
            if self._is_loose(region):  # Its last position bounds nothing, but is printed.
                ix.store(
                    0, self._positions(region), [ix.mul(self._extent(region.start, totals), 2)]
                )
        return assemble(self._tensor, ix.values(self._sizes), self._buffers, self._lengths(totals))

    def _lengths(self, totals: Values) -> list[Index]:
        def length(kind: FieldKind, levels: range) -> Index:
            if kind is FieldKind.VALUES:
                return self._extent(len(self._sizes), totals)
            if kind is FieldKind.COORDINATES:
                return ix.mul(self._extent(levels.stop, totals), len(levels))
            parents = self._extent(levels.start, totals)
            return ix.add(ix.mul(parents, 2 if self._is_loose(levels) else 1), 1)

        return [length(field.kind, field.levels) for field in self._layout.fields]

    def _store_coordinates(self, coordinates: Values, cursors: Values) -> None:
        """Those of the region that ends with the last of `coordinates`, if one does."""
        for region, cursor in zip(self._regions, cursors, strict=False):
            for level in region if region.stop == len(coordinates) else ():
                field = self._layout.coordinates(level)
                at = ix.add(ix.mul(cursor, len(field.levels)), level - field.levels.start)
                ix.store(coordinates[level], self._buffer(FieldKind.COORDINATES, level), [at])

    def _store_positions(self, region: range, parent: Index, begin: Index, end: Index) -> None:
        if self._is_loose(region):
            parent = ix.mul(parent, 2)
            ix.store(begin, self._positions(region), [parent])
        ix.store(end, self._positions(region), [ix.add(parent, 1)])

    def _has_gaps(self, region: range) -> bool:
        """Whether some parents are never closed, so that nothing writes their positions."""
        is_visited = self._visits_every_row and region == self._regions[0]
        return (
            region.start > 0 and self._encoding.levels[region.start - 1].is_full and not is_visited
        )

    def _is_loose(self, levels: range) -> bool:
        return self._encoding.levels[levels.start].format.positions_per_parent > 1

    def _positions(self, region: range) -> Value:
        return self._buffer(FieldKind.POSITIONS, region.start)

    def _buffer(self, kind: FieldKind, level: int) -> Value:
        number = self._layout.find(kind, level)
        assert number is not None
        return self._buffers[number]

    def _element(self, width: int | None) -> ir.Type:
        return ir.ShapedType(self._tensor).element_type if width is None else ix.of_width(width)
